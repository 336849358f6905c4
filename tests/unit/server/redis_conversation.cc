#include "tests/unit/server/redis_conversation.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/check.h"
#include "membership/phases.h"
#include "membership/planner.h"
#include "proto/operation.h"

namespace gyre::redis {

std::string Bulk(std::string_view bytes) {
  return fmt::format("${}\r\n{}\r\n", bytes.size(), bytes);
}

std::string Resp(const Words& words) {
  std::string bytes = fmt::format("*{}\r\n", words.size());
  for (const std::string& word : words) bytes += Bulk(word);
  return bytes;
}

Words Leaves(std::string_view replies) {
  Words leaves;
  while (!replies.empty()) {
    const char type = replies[0];
    const std::string_view text = replies.substr(1, replies.find("\r\n") - 1);
    replies.remove_prefix(text.size() + 3);
    if (type == '$' && text != "-1") {
      leaves.emplace_back(replies.substr(0, ParseInteger(text).value()));
      replies.remove_prefix(leaves.back().size() + 2);
    } else if (type != '*') {
      leaves.emplace_back(text);
    }
  }
  return leaves;
}

RingPtr RingOf(int nodes) {
  std::vector<v1::Member> members(nodes);
  for (int index = 0; index < nodes; ++index) {
    members[index].set_id(index + 1);
    members[index].set_name(fmt::format("n{}", index + 1));
    members[index].set_weight(1);
  }
  return FirstRing(ClusterId{1}, PlanFirstLayout(members, 3, 64)->layout);
}

v1::Routes RoutesOf(int nodes) {
  v1::Routes routes;
  routes.set_self(1);
  for (int id = 1; id <= nodes; ++id) {
    v1::Routes::Node& node = *routes.add_nodes();
    node.set_id(id);
    node.set_up(true);
    node.set_redis_address(fmt::format("host{}:7600", id));
  }
  return routes;
}

Core::Core()
    : store_(storage::Store::Open(engine_, {}).value()), replicator_({}, NodeId{1}, 1, *store_) {
  static const RingPtr kRing = RingOf(1);
  replicator_.Tick(now_);
  replicator_.AdoptRing(kRing);
  while (!replicator_.CaughtUp()) {
    replicator_.Tick(now_ += replication::kTickInterval);
    Turn();
  }
}

v1::Response Core::Run(v1::Request request) {
  std::optional<v1::Response> answer;
  replicator_.Submit(std::move(request), [&](v1::Response&& done) { answer = std::move(done); });
  for (int turns = 0; !answer.has_value(); ++turns) {
    GYRE_CHECK(turns < 100);
    Turn();
  }
  return *std::move(answer);
}

void Core::Turn() {
  replicator_.SetClock(clock);
  replicator_.Flush(*this);
  if (sealed_ == nullptr) return;
  GYRE_CHECK(engine_.Write(*std::exchange(sealed_, nullptr)).ok());
  replicator_.OnSynced();
}

void Conversation::Submit(v1::Request&& request, keyspace::Done&& done) {
  const RangeId range = keyspace::CheckOneRange(*ring(), request).value();
  for (const Pending& other : pending) {
    EXPECT_NE(keyspace::RangeOf(*ring(), other.request.operations(0)), range);
  }
  ++requests;
  pending.push_back({std::move(request), std::move(done)});
}

void Conversation::Complete(size_t index, int most_operations) {
  v1::Request request = pending[index].request;
  while (request.operations_size() > most_operations) request.mutable_operations()->RemoveLast();
  Respond(index, core_.Run(std::move(request)));
}

void Conversation::Fail(size_t index, v1::Response::Outcome outcome, const std::string& reason) {
  v1::Response response;
  response.set_outcome(outcome);
  response.set_reason(reason);
  Respond(index, std::move(response));
}

void Conversation::Respond(size_t index, v1::Response response) {
  EXPECT_FALSE(session_.finished());
  keyspace::Done done = std::move(pending[index].done);
  pending.erase(pending.begin() + index);
  done(std::move(response));
  if (std::exchange(woken_, false)) session_.Advance();
}

std::string Conversation::TakeOutput() {
  std::string taken(session_.output().view());
  session_.output().Consume(taken.size());
  if (!taken.empty()) session_.Advance();
  return taken;
}

std::string Conversation::Say(std::string_view bytes) {
  session_.Receive(bytes);
  std::string said;
  while (!pending.empty() || !session_.output().empty()) {
    if (!pending.empty()) Complete(0);
    said += TakeOutput();
  }
  return said;
}

std::string Conversation::operator()(std::string_view line) {
  std::string said = absl::StrReplaceAll(Say(fmt::format("{}\r\n", line)), {{"\r\n", " "}});
  if (!said.empty()) said.pop_back();
  return said;
}

std::vector<int> Conversation::RequestSizes() const {
  std::vector<int> sizes(pending.size());
  std::ranges::transform(pending, sizes.begin(),
                         [](const Pending& each) { return each.request.operations_size(); });
  return sizes;
}

}  // namespace gyre::redis
