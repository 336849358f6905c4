#pragma once

#include <semaphore>
#include <set>
#include <span>

#include "gyre/v1/backup.grpc.pb.h"
#include "server/runtime/loop.h"

namespace gyre::rpc {

// The Backup service, as backup.proto documents it. It runs on gRPC's threads, where it also reads
// the snapshots. It holds a few of those at a time, and one chunk.
class BackupService final : public v1::Backup::Service {
 public:
  explicit BackupService(runtime::Loop& loop) : loop_(loop) {}

  grpc::Status Read(grpc::ServerContext* context, const v1::RangesRequest* request,
                    grpc::ServerWriter<v1::Chunk>* writer) override;
  grpc::Status Leap(grpc::ServerContext* context, const v1::RangesRequest* request,
                    grpc::ServerWriter<v1::Chunk>* writer) override;
  grpc::Status GetNote(grpc::ServerContext* context, const v1::GetNoteRequest* request,
                       v1::RestoreNote* note) override;
  grpc::Status SetNote(grpc::ServerContext* context, const v1::RestoreNote* request,
                       v1::RestoreNote* note) override;

 private:
  // Each holds one of gRPC's threads for as long as its client likes.
  static constexpr int kMostStreams = 8;

  struct Call {
    grpc::ServerContext& context;
    const v1::RangesRequest& request;
    grpc::ServerWriter<v1::Chunk>& writer;
    bool leaps;
    std::set<RangeId> left;  // These have not had their last chunk.

    absl::Status Send(const v1::Chunk& chunk);
  };

  absl::Status Serve(Call call);
  absl::Status ServeOwn(Call& call);
  absl::Status ServeGroup(Call& call, std::span<const RangeId> ranges);
  static absl::Status Relay(Call& call, const v1::NodeRecord& peer);
  absl::StatusOr<v1::Result> AskSystemRange(v1::Request request);

  runtime::Loop& loop_;
  std::counting_semaphore<kMostStreams> streams_{kMostStreams};
};

}  // namespace gyre::rpc
