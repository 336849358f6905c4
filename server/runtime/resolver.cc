#include "server/runtime/resolver.h"

#include <mutex>
#include <thread>

namespace gyre::runtime {

struct Resolver::Mailbox {
  std::mutex mutex;
  Poller* poller = nullptr;  // Null once the resolver is gone.
};

Resolver::Resolver(Poller& poller) : mailbox_(std::make_shared<Mailbox>()) {
  mailbox_->poller = &poller;
}

Resolver::~Resolver() {
  const std::scoped_lock lock(mailbox_->mutex);
  mailbox_->poller = nullptr;
}

void Resolver::LookUp(Address address, Found found) {
  std::thread([mailbox = mailbox_, address = std::move(address),
               found = std::move(found)]() mutable {
    std::vector<Endpoint> endpoints = Resolve(address).value_or(std::vector<Endpoint>());
    const std::scoped_lock lock(mailbox->mutex);
    if (mailbox->poller == nullptr) return;
    mailbox->poller->Post([found = std::move(found), endpoints = std::move(endpoints)]() mutable {
      found(std::move(endpoints));
    });
  }).detach();
}

}  // namespace gyre::runtime
