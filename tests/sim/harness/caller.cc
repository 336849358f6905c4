#include "tests/sim/harness/caller.h"

#include <memory>
#include <optional>
#include <utility>

#include "base/limits.h"
#include "tests/support/messages.h"

namespace gyre::sim {
namespace {

constexpr Duration kLatency = 200us;
constexpr Duration kGrace = 50ms;

}  // namespace

void Caller::Submit(v1::Request&& request, keyspace::Done&& done) {
  World& world = cluster_.world();
  const auto end = [&world, waiting = std::make_shared<keyspace::Done>(std::move(done))](
                       Duration delay, v1::Response response) {
    world.After(delay, [waiting, response = std::move(response)]() mutable {
      if (*waiting != nullptr) std::exchange(*waiting, nullptr)(std::move(response));
    });
  };
  Machine& machine = via_ != nullptr ? *via_ : cluster_.AnyMachine();
  if (!machine.running()) return end(10ms, Parse<v1::Response>("outcome: NOT_APPLIED"));

  // A frozen machine answers nothing.
  end((request.timeout_ms() == 0 ? kDefaultTimeout : request.timeout_ms() * 1ms) + kGrace, {});
  machine.Submit(std::move(request), [&world, end](v1::Response&& response) {
    if (response.outcome() == v1::Response::INVALID) world.Fail("refused: " + response.reason());
    const bool done = response.outcome() == v1::Response::DONE;
    end(done ? world.random().Around(kLatency) : 10ms, std::move(response));
  });
}

void Caller::Begin(const std::string& operation, std::function<void(const v1::Result&)> done) {
  Submit(Parse<v1::Request>("operations {" + operation + "}"), [done = std::move(done)](
                                                                   v1::Response&& response) {
    if (response.outcome() == v1::Response::DONE) return done(response.results(0));
    done(Parse<v1::Result>(response.outcome() == v1::Response::UNKNOWN ? "code: UNKNOWN"
                                                                       : "code: NOT_APPLIED"));
  });
}

v1::Result Caller::Do(const std::string& operation) {
  const auto result = std::make_shared<std::optional<v1::Result>>();
  Begin(operation, [result](const v1::Result& given) { *result = given; });
  cluster_.RunUntil([&](Cluster&) { return result->has_value(); });
  return result->value_or(Parse<v1::Result>("code: UNKNOWN"));
}

}  // namespace gyre::sim
