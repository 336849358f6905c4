#include "server/runtime/courier.h"

#include <future>

#include "keyspace/gateway.h"

namespace gyre::runtime {

void Courier::Connect(std::span<Courier* const> all) {
  all_.assign(all.begin(), all.end());
  outgoing_.resize(all.size());
}

// Any lane can refuse a request that has no range.
uint32_t Courier::LaneOf(const v1::Request& request) const {
  const RingPtr& ring = replicator_.ring();
  if (all_.size() == 1 || ring == nullptr || request.operations().empty()) return lane_;
  return replication::LaneOf(*ring, keyspace::RangeOf(*ring, request.operations(0)), all_.size());
}

void Courier::Submit(v1::Request&& request, replication::Done&& done) {
  if (const uint32_t lane = LaneOf(request); lane != lane_) {
    MailFor(lane).requests.emplace_back(std::move(request), std::move(done));
    return;
  }
  replicator_.Submit(std::move(request), std::move(done));
  poller_.StayAwake();
}

Courier::Mail& Courier::MailFor(uint32_t lane) {
  if (!std::exchange(sending_, true)) poller_.Defer([this] { SendMail(); });
  return outgoing_[lane];
}

void Courier::SendMail() {
  sending_ = false;
  for (size_t lane = 0; lane < all_.size(); ++lane) {
    if (outgoing_[lane].requests.empty() && outgoing_[lane].responses.empty()) continue;
    Courier& to = *all_[lane];
    to.poller_.Post([&to, from = lane_, mail = std::exchange(outgoing_[lane], {})]() mutable {
      to.Receive(from, mail);
    });
  }
}

void Courier::Receive(uint32_t from, Mail& mail) {
  for (auto& [response, done] : mail.responses) done(std::move(response));
  for (auto& errand : mail.requests) {
    auto send_back = [this, from,
                      done = std::move(errand.second)](v1::Response&& response) mutable {
      MailFor(from).responses.emplace_back(std::move(response), std::move(done));
    };
    replicator_.Submit(std::move(errand.first), std::move(send_back));
  }
}

absl::Status Courier::VisitAll(absl::FunctionRef<void(replication::Replicator&)> visit) {
  for (Courier* courier : all_) {
    std::packaged_task<void()> task([&] { visit(courier->replicator_); });
    std::future<void> visited = task.get_future();
    courier->poller_.Post(std::move(task));
    try {
      visited.get();
    } catch (const std::future_error&) {
      return absl::UnavailableError("the node stopped before it could answer");
    }
  }
  return absl::OkStatus();
}

}  // namespace gyre::runtime
