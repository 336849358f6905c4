#include "client/cli/json.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

namespace gyre::cli::json {
namespace {

using Json = nlohmann::ordered_json;

// In ASCII, which no terminal obeys.
void Print(const Json& json) { Say(json.dump(-1, ' ', true, Json::error_handler_t::replace)); }

// As NAME if the bytes are UTF-8, and otherwise as NAME_base64.
void SetBytes(Json& object, const std::string& name, const std::string& bytes) {
  try {
    Json text = bytes;
    static_cast<void>(text.dump());
    object[name] = std::move(text);
  } catch (const Json::type_error&) {
    object[name + "_base64"] = absl::Base64Escape(bytes);
  }
}

template <typename T>
Json ArrayOf(const T& repeated) {
  Json array = Json::array();
  for (const auto& element : repeated) array.push_back(element);
  return array;
}

void SetHolders(Json& object, const RangeView& range) {
  object["replicas"] = range.replicas;
  object["leader"] = range.leader.empty() ? Json() : Json(range.leader);
  if (!range.next.empty()) object["next_replicas"] = range.next;
}

Json ChangeOf(const v1::ClusterStatus& status) {
  if (!status.has_change()) return nullptr;
  const v1::ChangeRecord& record = status.ring().change();
  return {{"description", record.description()},
          {"phase", absl::AsciiStrToLower(v1::Ring::Phase_Name(status.ring().phase()))},
          {"cancelled", record.cancelled()},
          {"ranges", status.change().ranges()},
          {"ranges_copied", status.change().ranges_copied()},
          {"bytes_to_copy", record.bytes_to_copy()},
          {"bytes_copied", status.change().bytes_copied()}};
}

Json LatencyOf(const Histogram& latencies) {
  if (latencies.count() == 0) return nullptr;
  const auto at = [&](double quantile) { return latencies.Quantile(quantile) / 1us / 1e3; };
  return {{"count", latencies.count()},
          {"p50_ms", at(0.5)},
          {"p99_ms", at(0.99)},
          {"p999_ms", at(0.999)},
          {"max_ms", at(1)}};
}

}  // namespace

void PrintEntry(const std::string& key, const Entry& entry) {
  Json object;
  SetBytes(object, "key", key);
  SetBytes(object, "value", entry.value);
  object["revision"] = entry.revision;
  Print(object);
}

void PrintRevision(Revision revision) { Print({{"revision", revision}}); }

void PrintDeleted(uint64_t deleted) { Print({{"deleted", deleted}}); }

void PrintCounter(const Counter& counter) {
  Print({{"value", counter.value}, {"revision", counter.revision}});
}

void PrintStatus(const v1::ClusterStatus& status) {
  Json nodes = Json::array();
  for (const v1::NodeStatus& node : status.nodes()) {
    nodes.push_back({{"name", node.name()},
                     {"state", StateOf(node)},
                     {"up", node.up()},
                     {"share", node.share()},
                     {"keys", node.keys()},
                     {"leads", node.leads()},
                     {"behind", node.behind()},
                     {"bytes", node.bytes()},
                     {"address", node.address()},
                     {"zone", node.zone()},
                     {"note", node.note()}});
  }
  Print({{"healthy", status.healthy()},
         {"epoch", status.ring().epoch()},
         {"change", ChangeOf(status)},
         {"nodes", std::move(nodes)}});
}

void PrintRing(Epoch epoch, const std::vector<RangeView>& ranges) {
  Json array = Json::array();
  for (const RangeView& range : ranges) {
    Json object = {{"first_slot", range.first_slot}, {"last_slot", range.last_slot}};
    SetHolders(object, range);
    array.push_back(std::move(object));
  }
  Print({{"epoch", Raw(epoch)}, {"ranges", std::move(array)}});
}

void PrintLocation(Token slot, const RangeView& range) {
  Json object = {{"slot", Raw(slot)}, {"range", range.range}};
  SetHolders(object, range);
  Print(object);
}

void PrintSafety(const v1::SafeToStopResponse& response) {
  Print({{"safe", response.safe()}, {"reason", response.reason()}});
}

void PrintVerification(const v1::VerifyProgress& all) {
  Json mismatches = Json::array();
  for (const v1::VerifyProgress::Mismatch& mismatch : all.mismatches()) {
    mismatches.push_back({{"range", mismatch.range()}, {"nodes", ArrayOf(mismatch.names())}});
  }
  Print({{"ranges", all.ranges()},
         {"mismatches", std::move(mismatches)},
         {"unchecked", ArrayOf(all.unchecked())}});
}

void PrintPlan(const v1::Plan& plan) {
  Json nodes = Json::array();
  for (const v1::Plan::Node& node : plan.nodes()) {
    nodes.push_back({{"name", node.name()},
                     {"share_before", node.share_before()},
                     {"share_after", node.share_after()},
                     {"bytes_before", node.bytes_before()},
                     {"bytes_after", node.bytes_after()}});
  }
  Print({{"description", plan.description()},
         {"epoch", plan.epoch()},
         {"copies", plan.copies()},
         {"bytes_to_copy", plan.bytes_to_copy()},
         {"nodes", std::move(nodes)},
         {"warnings", ArrayOf(plan.warnings())}});
}

void PrintBench(const BenchOptions& options, const Measurement& measurement) {
  Print({{"workload", options.workload},
         {"distribution", options.distribution},
         {"keys", options.keys},
         {"value_size", options.value_size},
         {"concurrency", *options.concurrency},
         {"rate", options.rate ? Json(*options.rate) : Json()},
         {"seconds", measurement.seconds()},
         {"ops_per_second", measurement.ops_per_second()},
         {"failed", measurement.failed},
         {"absent", measurement.absent},
         {"unsent", measurement.unsent},
         {"all", LatencyOf(measurement.all)},
         {"get", LatencyOf(measurement.gets)},
         {"put", LatencyOf(measurement.puts)}});
}

}  // namespace gyre::cli::json
