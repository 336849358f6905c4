#pragma once

#include <memory>

#include <absl/status/status.h>

#include "server/replication/context.h"

namespace gyre::replication {

// Keeps a data directory from being used twice. A copy of one, or an older state of it, has
// forgotten promises that the original made, so its peers refuse it, and it never runs again.
class Lineage {
 public:
  // Recalls how far each peer's disk had come, and starts the batch that this process counts from.
  explicit Lineage(Context& context);

  // The answer to a frame whose sender is a clone or was rolled back.
  std::unique_ptr<v1::Frame> Reject(const v1::Frame& frame, Peer::Identity identity) const;
  void OnRejected(const v1::Frame& rejection);

  // Adds the sightings of peers to the open batch now and then. It never causes a batch itself.
  void BeforeSeal();
  void OnSynced();

  // From a rejection on, this node takes no part. The verdict follows once it is on disk, since a
  // directory that is restarted often enough would otherwise count its way back in.
  bool rejected() const { return !rejection_.empty(); }
  const absl::Status& verdict() const { return verdict_; }

 private:
  void WriteSightings();

  Context& context_;
  Instant write_at_;
  std::string rejection_;
  storage::BatchNumber rejection_batch_ = 0;
  absl::Status verdict_;
};

}  // namespace gyre::replication
