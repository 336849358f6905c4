#include "server/runtime/process.h"

#include <algorithm>
#include <csignal>

#include <sys/resource.h>
#include <sys/signalfd.h>

#include "base/check.h"

namespace gyre::runtime {
namespace {

constexpr rlim_t kMostDescriptors = 1 << 20;
constexpr int kMostReserved = 8192;
constexpr int kLargestLobby = 1024;

}  // namespace

DescriptorBudget ClaimDescriptors() {
  rlimit limits{};
  GYRE_CHECK(::getrlimit(RLIMIT_NOFILE, &limits) == 0);
  const rlimit raised = {std::min(limits.rlim_max, kMostDescriptors), limits.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limits = raised;

  const int limit = std::min(limits.rlim_cur, kMostDescriptors);
  const int eighth = std::min(limit / 2, kMostReserved) / 8;  // Of what Redis clients cannot have.
  const size_t lobby = std::clamp(eighth / 2, 1, kLargestLobby);
  return {.redis = {.ceiling = limit - 8 * eighth},
          .grpc_and_http = {.ceiling = limit - 6 * eighth, .lobby = lobby},
          .link = {.ceiling = limit - 5 * eighth, .lobby = lobby},
          .table_files = 3 * eighth};
}

StopSignals::StopSignals(Poller& poller) {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGINT);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  GYRE_CHECK(signals_.valid());
  poller.Watch(signals_.get(), this, {.read = true});
}

void StopSignals::OnReady(bool /*readable*/) {
  signalfd_siginfo signal{};
  if (::read(signals_.get(), &signal, sizeof(signal)) > 0) received_ = true;
}

}  // namespace gyre::runtime
