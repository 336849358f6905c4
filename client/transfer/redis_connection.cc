#include "client/transfer/redis_connection.h"

#include <cerrno>

#include <absl/container/inlined_vector.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/check.h"
#include "base/text.h"

namespace gyre::transfer {

absl::StatusOr<RedisConnection> RedisConnection::Open(const RedisUrl& url,
                                                      std::chrono::milliseconds timeout) {
  const timeval wait = absl::ToTimeval(absl::FromChrono(timeout));
  RedisConnection connection(redisConnectWithTimeout(url.host.c_str(), url.port, wait),
                             url.Address());
  redisContext* context = connection.context_.get();
  GYRE_CHECK(context != nullptr);
  if (context->err != 0 || redisSetTimeout(context, wait) != REDIS_OK) {
    return absl::UnavailableError(
        fmt::format("cannot reach Redis at {}: {}", url.Address(), context->errstr));
  }

  if (url.password) {
    if (url.user.empty()) {
      connection.Send({"AUTH", *url.password});
    } else {
      connection.Send({"AUTH", url.user, *url.password});
    }
    const absl::StatusOr<Reply> reply = connection.Receive();
    if (!reply.ok()) return reply.status();
    // Not in the server's words, which may quote the password.
    if ((*reply)->type == REDIS_REPLY_ERROR) {
      return absl::UnavailableError(fmt::format(
          "Redis at {} refused the user or the password, or expects none", url.Address()));
    }
  }
  if (url.database != 0) {
    const absl::StatusOr<Reply> reply =
        connection.Call({"SELECT", std::to_string(url.database)}, REDIS_REPLY_STATUS);
    if (!reply.ok()) return reply.status();
  }
  return connection;
}

void RedisConnection::Send(Command command) {
  absl::InlinedVector<const char*, 4> words;
  absl::InlinedVector<size_t, 4> sizes;
  for (const std::string_view word : command) {
    words.push_back(std::data(word));
    sizes.push_back(word.size());
  }
  GYRE_CHECK(redisAppendCommandArgv(context_.get(), words.size(), words.data(), sizes.data()) ==
             REDIS_OK);
}

absl::StatusOr<RedisConnection::Reply> RedisConnection::Receive() {
  void* reply = nullptr;
  if (redisGetReply(context_.get(), &reply) == REDIS_OK) {
    return Reply(static_cast<redisReply*>(reply));
  }
  if (context_->err == REDIS_ERR_IO && errno == EAGAIN) {
    return absl::UnavailableError(
        fmt::format("Redis at {} did not answer in time. Allow more with --timeout", address_));
  }
  if (context_->err == REDIS_ERR_PROTOCOL) {
    return absl::UnavailableError(fmt::format("{} does not speak the Redis protocol", address_));
  }
  return absl::UnavailableError(
      fmt::format("lost the connection to Redis at {}: {}", address_, context_->errstr));
}

absl::StatusOr<RedisConnection::Reply> RedisConnection::Call(Command command, int type) {
  Send(command);
  absl::StatusOr<Reply> reply = Receive();
  if (reply.ok() && (*reply)->type != type) return Unexpected(*command.begin(), **reply);
  return reply;
}

absl::Status RedisConnection::Unexpected(std::string_view command, const redisReply& reply) const {
  if (TextOf(reply).starts_with("NOAUTH")) {
    return absl::UnavailableError(fmt::format(
        "Redis at {} wants a password. Set GYRE_REDIS_PASSWORD, or put it in the URL", address_));
  }
  return absl::UnavailableError(fmt::format(
      "Redis at {} answered {} with {}", address_, command,
      reply.type == REDIS_REPLY_ERROR ? Printable(TextOf(reply)) : "a reply of the wrong form"));
}

}  // namespace gyre::transfer
