#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/write.hpp>
#include <fmt/core.h>

#include "base/text.h"
#include "server/runtime/byte_queue.h"
#include "tests/bench/peers/targets.h"

namespace gyre::bench {
namespace {

using asio::ip::tcp;

void AppendCommand(const std::vector<std::string_view>& words, std::string& out) {
  fmt::format_to(std::back_inserter(out), "*{}\r\n", words.size());
  for (const std::string_view word : words) {
    fmt::format_to(std::back_inserter(out), "${}\r\n", word.size());
    out.append(word).append("\r\n");
  }
}

using Reply = absl::StatusOr<Entry>;

std::optional<std::string_view> TakeLine(std::string_view& bytes) {
  const size_t end = bytes.find("\r\n");
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view line = bytes.substr(0, end);
  bytes.remove_prefix(end + 2);
  return line;
}

// Nothing if the reply is not all there yet. The only arrays expected are WAITAOF's, of integers.
std::optional<Reply> TakeReply(std::string_view& bytes) {
  const std::optional<std::string_view> line = TakeLine(bytes);
  if (!line) return std::nullopt;
  if (line->starts_with('+') || line->starts_with(':')) return Entry{};
  if (line == "$-1") return absl::NotFoundError("no such key");

  const bool sized = line->starts_with('$') || line->starts_with('*');
  const int64_t size = sized ? ParseInteger(line->substr(1)).value_or(-1) : -1;
  if (size < 0) return absl::UnknownError("the server answered " + Printable(*line));
  if (line->starts_with('*')) {
    for (int64_t i = 0; i < size; ++i) {
      if (!TakeLine(bytes)) return std::nullopt;
    }
    return Entry{};
  }
  if (bytes.size() < static_cast<size_t>(size) + 2) return std::nullopt;
  Entry entry{.value = std::string(bytes.substr(0, size))};
  bytes.remove_prefix(size + 2);
  return entry;
}

// Once all the replies are there: the first error among them, or else the last of them.
std::optional<Reply> OutcomeOf(std::string_view bytes, int replies) {
  std::optional<Reply> outcome;
  for (int i = 0; i < replies; ++i) {
    std::optional<Reply> reply = TakeReply(bytes);
    if (!reply) return std::nullopt;
    if (!outcome || outcome->ok()) outcome = std::move(reply);
  }
  return outcome;
}

class RespTarget : public cli::Target {
 public:
  explicit RespTarget(const std::vector<std::string>& barrier) {
    if (!barrier.empty()) AppendCommand({barrier.begin(), barrier.end()}, barrier_);
  }
  ~RespTarget() override { io_.stop(); }

  absl::Status AddConnection(uint16_t port) {
    Connection& connection = connections_.emplace_back(io_);
    asio::error_code error;
    if (connection.socket.connect({asio::ip::address_v4::loopback(), port}, error) ||
        connection.socket.set_option(tcp::no_delay(true), error)) {
      return absl::AbortedError(fmt::format("port {}: {}", port, error.message()));
    }
    idle_.push_back(&connection);
    return absl::OkStatus();
  }

  void Get(std::string_view key, Client::Callback<Entry> done) override {
    Connection& connection = WaitForConnection();
    AppendCommand({"GET", key}, connection.request);
    Send(connection, 1, std::move(done));
  }

  void Put(std::string_view key, std::string_view value, Client::Callback<Revision> done) override {
    Connection& connection = WaitForConnection();
    AppendCommand({"SET", key, value}, connection.request);
    connection.request += barrier_;
    Send(connection, barrier_.empty() ? 1 : 2,
         [done = std::move(done)](const Reply& reply) mutable {
           if (!reply.ok()) return done(reply.status());
           done(Revision{0});
         });
  }

 private:
  struct Connection {
    explicit Connection(asio::io_context& io) : socket(io) {}

    tcp::socket socket;
    std::string request;
    runtime::ByteQueue received;
    int replies_due = 0;
    Client::Callback<Entry> done;
  };

  Connection& WaitForConnection() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return !idle_.empty(); });
    Connection* connection = idle_.back();
    idle_.pop_back();
    return *connection;
  }

  void Send(Connection& connection, int replies, Client::Callback<Entry> done) {
    connection.replies_due = replies;
    connection.done = std::move(done);
    asio::async_write(connection.socket, asio::buffer(connection.request),
                      [this, &connection](asio::error_code error, size_t) {
                        if (error) return End(connection, absl::UnknownError(error.message()));
                        Receive(connection);
                      });
  }

  void Receive(Connection& connection) {
    const std::span<char> room = connection.received.Reserve(16 * kKiB);
    connection.socket.async_read_some(
        asio::buffer(room.data(), room.size()),
        [this, &connection](asio::error_code error, size_t bytes) {
          if (error) return End(connection, absl::UnknownError(error.message()));
          connection.received.Commit(bytes);
          std::optional<Reply> reply =
              OutcomeOf(connection.received.view(), connection.replies_due);
          if (!reply) return Receive(connection);
          End(connection, *std::move(reply));
        });
  }

  // Frees the connection first, since the callback may need it for the next call.
  void End(Connection& connection, Reply reply) {
    Client::Callback<Entry> done = std::move(connection.done);
    connection.request.clear();
    connection.received.Consume(connection.received.size());
    {
      const std::lock_guard lock(mutex_);
      idle_.push_back(&connection);
    }
    freed_.notify_one();
    done(std::move(reply));
  }

  std::string barrier_;
  asio::io_context io_;
  asio::executor_work_guard<asio::io_context::executor_type> work_ = asio::make_work_guard(io_);
  std::deque<Connection> connections_;

  std::mutex mutex_;
  std::condition_variable freed_;
  std::vector<Connection*> idle_;

  std::jthread thread_{[this] { io_.run(); }};
};

}  // namespace

absl::StatusOr<std::unique_ptr<cli::Target>> ConnectResp(uint16_t port, size_t connections,
                                                         const std::vector<std::string>& barrier) {
  auto target = std::make_unique<RespTarget>(barrier);
  for (size_t i = 0; i < connections; ++i) {
    if (absl::Status status = target->AddConnection(port); !status.ok()) return status;
  }
  return target;
}

}  // namespace gyre::bench
