#pragma once

#include <chrono>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <hiredis/hiredis.h>

#include "client/transfer/redis_url.h"

namespace gyre::transfer {

// A blocking connection to one Redis server. Errors are Unavailable, and name the server.
class RedisConnection {
 public:
  struct Free {
    void operator()(redisContext* context) const { redisFree(context); }
    void operator()(redisReply* reply) const { freeReplyObject(reply); }
  };
  using Reply = std::unique_ptr<redisReply, Free>;
  using Command = std::initializer_list<std::string_view>;

  // Signs in, and selects the database. The timeout is for each wait, now and later.
  static absl::StatusOr<RedisConnection> Open(const RedisUrl& url,
                                              std::chrono::milliseconds timeout);

  // Queues the command. It leaves with the next Receive.
  void Send(Command command);
  // An error reply is a reply like any other.
  absl::StatusOr<Reply> Receive();
  // Both, but here a reply of any other type is an error.
  absl::StatusOr<Reply> Call(Command command, int type);

  // Words the reply as an error.
  absl::Status Unexpected(std::string_view command, const redisReply& reply) const;

 private:
  RedisConnection(redisContext* context, std::string address)
      : context_(context), address_(std::move(address)) {}

  std::unique_ptr<redisContext, Free> context_;
  std::string address_;
};

// Of a string, a status or an error. Otherwise empty.
inline std::string_view TextOf(const redisReply& reply) { return {reply.str, reply.len}; }

}  // namespace gyre::transfer
