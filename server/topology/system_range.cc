#include "server/topology/system_range.h"

#include <utility>

#include <fmt/format.h>

#include "base/check.h"

namespace gyre::topology {
namespace {

constexpr const char* kRingKey = "ring";

std::string ReadinessKey(uint64_t node) { return fmt::format("ready/{:016x}", node); }

absl::Status Unanswered(const v1::Response& response) {
  return absl::AbortedError("the nodes that decide the ring did not answer: " + response.reason());
}

}  // namespace

void SystemRange::Tick() {
  for (auto& [done, response] : std::exchange(answered_, {})) done(std::move(response));
}

void SystemRange::Submit(v1::Request request, replication::Done done) {
  replicator_.SubmitToSystemRange(std::move(request),
                                  [this, done = std::move(done)](v1::Response&& response) mutable {
                                    answered_.emplace_back(std::move(done), std::move(response));
                                  });
}

void SystemRange::Read(std::span<const v1::Member> publishers, ReadDone done) {
  v1::Request request;
  request.add_operations()->mutable_get()->set_key(kRingKey);
  for (const v1::Member& member : publishers) {
    request.add_operations()->mutable_get()->set_key(ReadinessKey(member.id()));
  }
  Submit(std::move(request), [this, done = std::move(done)](v1::Response&& response) mutable {
    done(Interpret(response));
  });
}

absl::StatusOr<SystemRange::Reading> SystemRange::Interpret(const v1::Response& response) {
  if (response.outcome() != v1::Response::DONE) return Unanswered(response);

  const v1::Result& stored = response.results(0);
  v1::Ring proto;
  GYRE_CHECK(proto.ParseFromString(stored.value()));
  const Epoch epoch{stored.code() == v1::Result::ABSENT ? 1 : proto.epoch()};

  Reading reading{.ring = replicator_.ring(), .revision = stored.revision()};
  if (epoch < reading.ring->epoch()) {
    return absl::AbortedError("the ring changed at that very moment. Run the command again");
  }
  if (epoch > reading.ring->epoch()) {
    absl::StatusOr<RingPtr> ring = Ring::Create(std::move(proto));
    GYRE_CHECK(ring.ok());
    reading.ring = *std::move(ring);
    replicator_.AdoptRing(reading.ring);
  }
  for (int i = 1; i < response.results_size(); ++i) {
    GYRE_CHECK(reading.readiness.emplace_back().ParseFromString(response.results(i).value()));
  }
  return reading;
}

void SystemRange::Succeed(const Reading& read, const Ring& next, WriteDone done) {
  v1::Request request;
  v1::PutRequest& put = *request.add_operations()->mutable_put();
  put.set_key(kRingKey);
  put.set_value(next.proto().SerializeAsString());
  if (read.revision == 0) {
    put.mutable_condition()->set_if_absent(true);
  } else {
    put.mutable_condition()->set_if_revision(read.revision);
  }

  // The end of a change sweeps up after it, and after nodes that published as they were removed.
  // Should the condition fail, nothing is lost: members publish again.
  if (next.stable()) {
    for (const v1::Member& member : read.ring->members()) {
      request.add_operations()->mutable_remove()->set_key(ReadinessKey(member.id()));
    }
    for (const uint64_t removed : read.ring->proto().removed()) {
      request.add_operations()->mutable_remove()->set_key(ReadinessKey(removed));
    }
  }
  Write(std::move(request), std::move(done));
}

void SystemRange::Publish(NodeId self, const v1::Readiness& readiness, WriteDone done) {
  v1::Request request;
  v1::PutRequest& put = *request.add_operations()->mutable_put();
  put.set_key(ReadinessKey(Raw(self)));
  put.set_value(readiness.SerializeAsString());
  Write(std::move(request), std::move(done));
}

void SystemRange::Write(v1::Request request, WriteDone done) {
  Submit(std::move(request), [done = std::move(done)](v1::Response&& response) mutable {
    if (response.outcome() == v1::Response::UNKNOWN) {
      return done(absl::UnknownError(response.reason()));
    }
    if (response.outcome() != v1::Response::DONE) return done(Unanswered(response));
    if (response.results(0).code() != v1::Result::OK) {
      return done(absl::AbortedError("another change came first. See it with: gyre status"));
    }
    done(absl::OkStatus());
  });
}

}  // namespace gyre::topology
