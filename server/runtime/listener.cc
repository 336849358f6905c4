#include "server/runtime/listener.h"

#include <cerrno>

#include <spdlog/spdlog.h>

#include "server/runtime/socket.h"

namespace gyre::runtime {
namespace {

constexpr int kAcceptsPerTurn = 16;
constexpr Duration kComplaintInterval = 60s;

}  // namespace

// A connection in the lobby.
class Listener::Guest final : Poller::Watcher {
 public:
  Guest(Listener& listener, Descriptor socket) : listener_(listener), socket_(std::move(socket)) {
    listener_.poller_.Watch(socket_.get(), this, {.read = true});
  }
  ~Guest() {
    if (socket_.valid()) Leave();
  }

 private:
  Descriptor Leave() {
    listener_.poller_.Watch(socket_.get(), nullptr, {});
    return std::move(socket_);
  }

  void OnReady(bool /*readable*/) override {
    listener_.Admit(Leave());
    listener_.lobby_.remove_if([this](const Guest& guest) { return &guest == this; });
  }

  Listener& listener_;
  Descriptor socket_;
};

Listener::Listener(Poller& poller, Descriptor listening, Admission admission, std::string apology,
                   Accepted accepted)
    : poller_(poller),
      listening_(std::move(listening)),
      admission_(admission),
      apology_(std::move(apology)),
      accepted_(std::move(accepted)) {
  poller_.OnTick([this] {
    if (listening_.valid()) poller_.Watch(listening_.get(), this, {.read = true});
  });
}

Listener::~Listener() { Close(); }

void Listener::Close() {
  if (listening_.valid()) poller_.Watch(listening_.get(), nullptr, {});
  listening_ = {};
  lobby_.clear();
}

void Listener::OnReady(bool /*readable*/) {
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    Descriptor socket = Accept(listening_);
    if (!socket.valid()) {
      if (errno == EAGAIN) return;
      // The port stays ready, so rest until the next tick.
      poller_.Watch(listening_.get(), nullptr, {});
      if (errno == EMFILE || errno == ENFILE) Complain();
      return;
    }
    if (admission_.lobby == 0) {
      Admit(std::move(socket));
      continue;
    }
    if (lobby_.size() == admission_.lobby) lobby_.pop_front();
    lobby_.emplace_back(*this, std::move(socket));
  }
}

void Listener::Admit(Descriptor socket) {
  // The kernel hands out the lowest free number, so a descriptor's number counts those below it.
  if (socket.get() < admission_.ceiling) return accepted_(std::move(socket));
  WriteSome(socket, apology_);
  Complain();
}

void Listener::Complain() {
  if (poller_.now() < next_complaint_) return;
  next_complaint_ = poller_.now() + kComplaintInterval;
  spdlog::warn("refusing connections: too many are open. Close some, or raise `ulimit -n`");
}

}  // namespace gyre::runtime
