#include "server/runtime/poller.h"

#include <algorithm>
#include <cerrno>
#include <span>

#include <sys/eventfd.h>

#include "base/check.h"

namespace gyre::runtime {

Poller::Poller(Duration tick_interval)
    : tick_interval_(tick_interval),
      epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      now_(std::chrono::steady_clock::now()),
      next_tick_(now_) {
  GYRE_CHECK(epoll_.valid() && doorbell_.valid());
  // Every write is an edge, so the doorbell never needs to be read.
  epoll_event event = {.events = EPOLLIN | EPOLLET, .data = {.fd = doorbell_.get()}};
  GYRE_CHECK(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, doorbell_.get(), &event) == 0);
  watched_.resize(doorbell_.get() + 1);
}

void Poller::Watch(int descriptor, Watcher* watcher, Interest interest) {
  if (descriptor >= std::ssize(watched_)) watched_.resize(descriptor + 1);
  const uint32_t events = (interest.read ? EPOLLIN : 0U) | (interest.write ? EPOLLOUT : 0U);
  const uint32_t before = std::exchange(watched_[descriptor], {watcher, events}).events;
  if (events == before) return;

  // Epoll reports a failed socket even to an empty mask, so that would spin.
  const int verb = before == 0 ? EPOLL_CTL_ADD : events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  epoll_event event = {.events = events, .data = {.fd = descriptor}};
  GYRE_CHECK(::epoll_ctl(epoll_.get(), verb, descriptor, &event) == 0);
}

void Poller::OnTick(Task task) { tickers_.push_back(std::move(task)); }

void Poller::Post(Task task) {
  std::unique_lock lock(mutex_);
  if (closed_) return;
  posted_.push_back(std::move(task));
  if (!std::exchange(asleep_, false)) return;
  lock.unlock();
  ::eventfd_write(doorbell_.get(), 1);
}

void Poller::Close() {
  deferred_.clear();
  std::vector<Task> unwanted;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  unwanted.swap(posted_);
}

int Poller::Sleep() {
  bool may_sleep = !stay_awake_ && deferred_.empty();
  if (may_sleep) {
    const std::scoped_lock lock(mutex_);
    may_sleep = asleep_ = posted_.empty();
  }
  std::chrono::milliseconds timeout = 0ms;
  if (may_sleep) {
    const Duration left = next_tick_ - std::chrono::steady_clock::now();
    timeout = std::max(timeout, std::chrono::ceil<std::chrono::milliseconds>(left));
  }
  const int count = ::epoll_wait(epoll_.get(), ready_.data(), ready_.size(), timeout.count());
  GYRE_CHECK(count >= 0 || errno == EINTR);
  return std::max(count, 0);
}

void Poller::Poll() {
  const int count = Sleep();
  {
    const std::scoped_lock lock(mutex_);
    asleep_ = false;
    running_.swap(posted_);
  }

  // The tick comes first, or what arrives after a long pause would be dated before it.
  now_ = std::chrono::steady_clock::now();
  if (now_ >= next_tick_) {
    next_tick_ += ((now_ - next_tick_) / tick_interval_ + 1) * tick_interval_;
    for (Task& ticker : tickers_) ticker();
  }

  for (Task& task : turn_starters_) task();
  for (Task& task : running_) task();
  running_.clear();

  for (const epoll_event& event : std::span(ready_).first(count)) {
    const Watched watched = watched_[event.data.fd];
    if (watched.events == 0) continue;
    watched.watcher->OnReady((watched.events & EPOLLIN) != 0 && event.events != EPOLLOUT);
  }
  stay_awake_ = false;
}

void Poller::RunDeferred() {
  running_.swap(deferred_);
  for (Task& task : running_) task();
  running_.clear();
}

}  // namespace gyre::runtime
