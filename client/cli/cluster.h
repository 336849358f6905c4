#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/commands.h"
#include "gyre/client.h"
#include "gyre/v1/admin.pb.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace gyre {
class Ring;
}  // namespace gyre

namespace gyre::v1 {
class Chunk;
}  // namespace gyre::v1

namespace gyre::cli {

std::string LoopbackAddress(int port);

// If the user named no endpoints and the default one is down, this and Admin look on the next
// ports, where `gyre dev` puts its other nodes. They accept a node there only if its cluster has a
// member at the default address.
absl::StatusOr<Client> ConnectClient(const Common& common, ClientOptions options = {});

// The Admin and Backup services of one cluster. When the node that it talks to fails, it goes on
// with another: an endpoint, or a member that it has heard of. Errors are worded for the user, and
// are Unknown only if a change may have started.
class Admin {
 public:
  explicit Admin(Common common);

  absl::StatusOr<v1::ClusterStatus> GetStatus();
  // A new ring is followed by a moment of elections. Waits for them, for a few seconds at most, so
  // that the user's next `gyre status` shows what lasts.
  void LetSettle();
  absl::StatusOr<v1::Plan> Init(const v1::InitRequest& request);
  // Unless it is a dry run, the request needs an id, as it may be sent twice.
  absl::StatusOr<v1::Plan> Change(const v1::ChangeRequest& request);
  absl::StatusOr<v1::SafeToStopResponse> SafeToStop(const v1::SafeToStopRequest& request);
  absl::Status Verify(const std::function<void(const v1::VerifyProgress&)>& on_progress);

  // Both go on through failovers and moves until every range is done, or none has been for a while.
  // An error from `on_chunk` ends it. A range that was cut short comes again from its first chunk.
  using OnChunk = std::function<absl::Status(const v1::Chunk&)>;
  absl::Status ReadRanges(const Ring& ring, const OnChunk& on_chunk);
  absl::Status Leap(const Ring& ring, uint64_t seq);
  absl::StatusOr<uint64_t> GetRestoreNote();
  absl::Status SetRestoreNote(uint64_t restore);

  // In its own words, what the node in use waits for. Empty if it knows a cluster.
  const std::string& waiting() const { return waiting_; }

 private:
  enum class Effect { kNone, kRepeatable, kOnce };
  using Rpc = std::function<grpc::Status(grpc::ClientContext&)>;

  absl::Status Reach();
  absl::Status Call(Effect effect, const Rpc& rpc);
  absl::Status CoverRanges(const Ring& ring, std::optional<uint64_t> leap_to,
                           const OnChunk& on_chunk);
  void MoveOn();
  void Learn(const std::string& address);

  const Common common_;
  std::vector<std::string> addresses_;  // The one in use first.
  std::shared_ptr<grpc::Channel> channel_;
  std::string waiting_;
  uint64_t cluster_ = 0;  // Once a member has answered.
};

}  // namespace gyre::cli
