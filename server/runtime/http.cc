#include "server/runtime/http.h"

#include <fmt/core.h>
#include <httplib.h>

#include "base/text.h"
#include "base/units.h"

namespace gyre::runtime {
namespace {

constexpr size_t kMaxHeadBytes = 8 * kKiB;

// Lets the library parse and answer a request that has already arrived.
class MemoryStream : public httplib::Stream {
 public:
  MemoryStream(std::string_view input, ByteQueue& output) : input_(input), output_(output) {}

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  ssize_t read(char* room, size_t size) override {
    const size_t bytes = input_.copy(room, size);
    input_.remove_prefix(bytes);
    return bytes;
  }
  ssize_t write(const char* bytes, size_t size) override {
    output_.Append({bytes, size});
    return size;
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return INVALID_SOCKET; }

 private:
  std::string_view input_;
  ByteQueue& output_;
};

// Whether the head is whole, or plainly not HTTP. The library refuses whatever is wrong with it.
bool NeedsNoMore(std::string_view head) {
  const auto has = [head](std::string_view part) { return head.find(part) != head.npos; };
  return has("\n\r\n") || has("\n\n") || (has("\n") && !has(" HTTP/"));
}

void Say(httplib::Response& response, int status, std::string_view text) {
  response.status = status;
  response.set_content(fmt::format("{}\n", text), "text/plain");
}

}  // namespace

class HttpPages::Router : httplib::Server {
 public:
  explicit Router(absl::AnyInvocable<absl::Status()> readiness) : readiness_(std::move(readiness)) {
    set_default_headers({{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}});
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      Route(request, response);
      return HandlerResponse::Handled;
    });
  }

  void Answer(std::string_view head, ByteQueue& output) {
    MemoryStream stream(head, output);
    bool closed = false;
    process_request(stream, /*close_connection=*/true, closed, [](httplib::Request& request) {
      // The pages are short, and cutting or compressing them would only hold up the loop.
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
    });
  }

 private:
  void Route(const httplib::Request& request, httplib::Response& response) {
    if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      return Say(response, 405, "use GET");
    }
    if (request.path == "/healthz") return Say(response, 200, "ok");
    if (request.path != "/readyz") return Say(response, 404, "try /healthz or /readyz");
    const absl::Status readiness = readiness_();
    if (readiness.ok()) return Say(response, 200, "ready");
    Say(response, 503, fmt::format("not ready: {}", MessageOf(readiness)));
  }

  absl::AnyInvocable<absl::Status()> readiness_;
};

class HttpPages::Exchange : public Session {
 public:
  explicit Exchange(Router& router) : router_(router) {}

  bool wants_input() const override { return !finished_; }
  void Receive(std::string_view bytes) override {
    if (finished_) return;
    head_ += bytes.substr(0, kMaxHeadBytes - head_.size());
    if (head_.size() == kMaxHeadBytes || NeedsNoMore(head_)) EndInput();
  }
  void EndInput() override {
    if (!std::exchange(finished_, true)) router_.Answer(head_, output_);
  }
  void Advance() override {}
  ByteQueue& output() override { return output_; }
  bool finished() const override { return finished_; }

 private:
  Router& router_;
  std::string head_;
  ByteQueue output_;
  bool finished_ = false;
};

HttpPages::HttpPages(absl::AnyInvocable<absl::Status()> readiness)
    : router_(std::make_unique<Router>(std::move(readiness))) {}

HttpPages::~HttpPages() = default;

std::unique_ptr<Session> HttpPages::NewSession() { return std::make_unique<Exchange>(*router_); }

}  // namespace gyre::runtime
