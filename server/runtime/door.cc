#include "server/runtime/door.h"

#include "server/runtime/socket.h"

namespace gyre::runtime {
namespace {

constexpr size_t kReadBytes = 64 * kKiB;
constexpr size_t kIdleOutputBytes = 32 * kKiB;
constexpr Duration kLinger = 2s;

}  // namespace

class Door::Connection final : Poller::Watcher {
 public:
  Connection(Door& door, Descriptor socket)
      : door_(door), socket_(std::move(socket)), session_(door.new_session_([this] { Wake(); })) {}
  ~Connection() { Watch({}); }

  void Start(std::list<Connection>::iterator place) {
    place_ = place;
    Watch({.read = true});
  }

  void EndInput() {
    if (!std::exchange(input_ended_, true)) session_->EndInput();
    Wake();
  }

  // Closing a socket with unread input resets it, which would destroy the answers on their way.
  bool MayClose() const {
    return broken_ || AllDelivered(socket_) || door_.poller_.now() >= linger_until_;
  }

 private:
  void OnReady(bool readable) override {
    if (!readable && session_ != nullptr) return Wake();
    const std::optional<size_t> bytes = ReadSome(socket_, door_.scratch_);
    if (session_ == nullptr) {
      if (!bytes.has_value()) Watch({});
      return;
    }
    if (!bytes.has_value()) return EndInput();
    if (!input_ended_) session_->Receive({door_.scratch_.data(), *bytes});
    Wake();
  }

  void Wake() {
    if (!std::exchange(awake_, true)) door_.poller_.Defer([this] { Flush(); });
  }

  void Flush() {
    awake_ = false;
    session_->Advance();

    ByteQueue& output = session_->output();
    if (!output.empty()) {
      const std::optional<size_t> bytes = WriteSome(socket_, output.view());
      // What a client sent before it hung up is still carried out.
      broken_ = !bytes.has_value();
      output.Consume(bytes.value_or(output.size()));
      output.Shrink(kIdleOutputBytes);
      session_->Advance();
    }

    if (session_->finished() && output.empty() && !awake_) return Linger();
    Watch({.read = !input_ended_ && session_->wants_input(), .write = !output.empty()});
  }

  void Linger() {
    session_.reset();
    EndWriting(socket_);
    Watch({.read = true});
    linger_until_ = door_.poller_.now() + kLinger;
    door_.lingering_.splice(door_.lingering_.end(), door_.connections_, place_);
  }

  void Watch(Poller::Interest interest) { door_.poller_.Watch(socket_.get(), this, interest); }

  Door& door_;
  Descriptor socket_;
  std::unique_ptr<Session> session_;  // Null while it lingers.
  std::list<Connection>::iterator place_;
  bool awake_ = false;  // A flush is on its way.
  bool input_ended_ = false;
  bool broken_ = false;
  Instant linger_until_;
};

Door::Door(Poller& poller, Descriptor listening, Admission admission, std::string apology,
           NewSession new_session)
    : poller_(poller),
      new_session_(std::move(new_session)),
      scratch_(kReadBytes),
      listener_(poller, std::move(listening), admission, std::move(apology),
                [this](Descriptor socket) { Deal(std::move(socket)); }) {
  poller_.OnTick([this] {
    lingering_.remove_if([](const Connection& connection) { return connection.MayClose(); });
  });
}

Door::~Door() = default;

void Door::Deal(Descriptor socket) {
  Door& door = *doors_[dealt_++ % doors_.size()];
  if (&door == this) return Serve(std::move(socket));
  door.poller_.Post(
      [&door, socket = std::move(socket)]() mutable { door.Serve(std::move(socket)); });
}

void Door::Serve(Descriptor socket) {
  if (closed_) return;
  connections_.emplace_front(*this, std::move(socket));
  connections_.front().Start(connections_.begin());
}

void Door::Close() {
  closed_ = true;
  listener_.Close();
  for (Connection& connection : connections_) connection.EndInput();
}

bool Door::empty() const { return connections_.empty() && lingering_.empty(); }

}  // namespace gyre::runtime
