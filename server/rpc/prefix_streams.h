// The calls of KV that stream what keyspace/ finds.
#pragma once

#include <memory>

#include "gyre/v1/kv.grpc.pb.h"
#include "keyspace/scanner.h"
#include "keyspace/watcher.h"
#include "server/rpc/reply_stream.h"

namespace gyre::rpc {

class ScanStream final : public ReplyStream {
 public:
  explicit ScanStream(keyspace::Gateway& gateway) : gateway_(gateway) {}

  v1::ScanRequest* request() { return &request_; }
  grpc::ServerAsyncWriter<v1::ScanResponse>* wire() { return &wire_; }

 private:
  void Produce() override;
  void Finish(const grpc::Status& status, void* tag) override { wire_.Finish(status, tag); }

  keyspace::Gateway& gateway_;
  v1::ScanRequest request_;
  grpc::ServerAsyncWriter<v1::ScanResponse> wire_{context()};
  std::shared_ptr<keyspace::Scanner> scanner_;
};

// Even while nothing changes it sends bookmarks, and so finds out that its client has gone.
class WatchStream final : public ReplyStream {
 public:
  explicit WatchStream(keyspace::Gateway& gateway) : gateway_(gateway) {}

  v1::WatchRequest* request() { return &request_; }
  grpc::ServerAsyncWriter<v1::WatchResponse>* wire() { return &wire_; }

 private:
  void Produce() override;
  void OnTick(Instant now) override;
  void Finish(const grpc::Status& status, void* tag) override { wire_.Finish(status, tag); }

  keyspace::Gateway& gateway_;
  v1::WatchRequest request_;
  grpc::ServerAsyncWriter<v1::WatchResponse> wire_{context()};
  std::shared_ptr<keyspace::Watcher> watcher_;
  bool announced_ = false;
  bool bookmark_due_ = true;
  Instant next_bookmark_;
};

}  // namespace gyre::rpc
