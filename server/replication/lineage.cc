#include "server/replication/lineage.h"

#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"
#include "gyre/v1/lineage.pb.h"

namespace gyre::replication {
namespace {

constexpr std::string_view kSightingsRecord = "sightings";
constexpr std::string_view kRejectionRecord = "rejection";
constexpr Duration kWriteInterval = 1s;

}  // namespace

Lineage::Lineage(Context& context)
    : context_(context), rejection_(context.store.ReadRecord(kRejectionRecord).value_or("")) {
  for (uint32_t lane = 0; lane < kMostLanes; ++lane) {
    const auto record = context_.store.ReadRecord(RecordOf(kSightingsRecord, lane));
    v1::Sightings sightings;
    GYRE_CHECK(sightings.ParseFromString(record.value_or("")));
    for (const v1::Sightings::Sighting& seen : sightings.sightings()) {
      context_.peers.Recall(NodeId{seen.node()}, {seen.boot(), seen.synced()});
    }
  }
  WriteSightings();
  context_.self.synced_at_boot = context_.store.latest_batch();
  OnSynced();
}

std::unique_ptr<v1::Frame> Lineage::Reject(const v1::Frame& frame, Peer::Identity identity) const {
  auto rejection = std::make_unique<v1::Frame>();
  rejection->set_cluster(frame.cluster());
  rejection->set_from(Raw(context_.self.id));
  rejection->set_to(frame.from());
  rejection->set_boot(context_.self.boot);
  rejection->set_to_boot(frame.boot());
  rejection->set_to_lane(frame.lane());
  rejection->set_rejection(identity == Peer::Identity::kClone
                               ? "a copy of that of a running node"
                               : "a copy, or was rolled back: a peer has seen a later state of it");
  return rejection;
}

void Lineage::OnRejected(const v1::Frame& rejection) {
  if (rejected() || rejection.to_boot() != context_.self.boot) return;
  rejection_ = Printable(rejection.rejection());
  context_.store.WriteRecord(kRejectionRecord, rejection_);
  rejection_batch_ = context_.store.latest_batch();
}

void Lineage::BeforeSeal() {
  const bool batch_open = context_.store.latest_batch() > context_.store.synced_batch();
  if (batch_open && context_.now >= write_at_) WriteSightings();
}

void Lineage::WriteSightings() {
  v1::Sightings sightings;
  for (const auto& [node, sighting] : context_.peers.Sightings()) {
    if (context_.ring != nullptr && context_.ring->WasRemoved(node)) continue;
    v1::Sightings::Sighting& seen = *sightings.add_sightings();
    seen.set_node(Raw(node));
    seen.set_boot(sighting.boot);
    seen.set_synced(sighting.synced);
  }
  context_.store.WriteRecord(RecordOf(kSightingsRecord, context_.self.lane.index),
                             sightings.SerializeAsString());
  write_at_ = context_.now + kWriteInterval;
}

void Lineage::OnSynced() {
  if (!rejected() || context_.store.synced_batch() < rejection_batch_) return;
  verdict_ = absl::FailedPreconditionError(fmt::format(
      "this data directory is {}. It may have forgotten promises, so it cannot take part. Start "
      "gyred on an empty directory, then run gyre replace or gyre join.",
      rejection_));
}

}  // namespace gyre::replication
