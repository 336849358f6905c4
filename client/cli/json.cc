#include "client/cli/json.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

#include "backup/plan.h"

namespace gyre::cli::json {
namespace {

using Json = nlohmann::ordered_json;

// In ASCII, which no terminal obeys.
void Print(const Json& json, std::FILE* stream = stdout) {
  Say(stream, json.dump(-1, ' ', true, Json::error_handler_t::replace));
}

bool IsText(const std::string& bytes) {
  try {
    static_cast<void>(Json(bytes).dump());
    return true;
  } catch (const Json::type_error&) {
    return false;
  }
}

// As NAME if the bytes are UTF-8, and otherwise as NAME_base64.
void SetBytes(Json& object, const std::string& name, const std::string& bytes) {
  const bool text = IsText(bytes);
  object[text ? name : name + "_base64"] = text ? bytes : absl::Base64Escape(bytes);
}

void SetFields(Json& object, const Fields& fields) {
  const bool text = std::ranges::all_of(
      fields, [](const auto& field) { return IsText(field.first) && IsText(field.second); });
  Json::object_t all;
  for (const auto& [name, value] : fields) {
    all.emplace_back(text ? name : absl::Base64Escape(name),
                     text ? value : absl::Base64Escape(value));
  }
  object[text ? "fields" : "fields_base64"] = std::move(all);
}

Json ObjectOf(const Item& item, bool deleted) {
  Json object;
  SetBytes(object, "key", item.key);
  if (deleted) {
    object["deleted"] = true;
  } else if (item.fields.empty()) {
    SetBytes(object, "value", item.value);
  } else {
    SetFields(object, item.fields);
  }
  object["revision"] = item.revision;
  if (item.expires_at) object["expires_at"] = item.expires_at->time_since_epoch().count();
  return object;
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

void PrintKey(const std::string& key) {
  Json object;
  SetBytes(object, "key", key);
  Print(object);
}

void PrintItem(const Item& item) { Print(ObjectOf(item, /*deleted=*/false)); }

void PrintChange(const KeyChange& change) { Print(ObjectOf(change.item, change.deleted)); }

void PrintTtl(std::optional<std::chrono::milliseconds> ttl) {
  Print({{"ttl_ms", ttl ? Json(ttl->count()) : Json()}});
}

void PrintRevision(Revision revision) { Print({{"revision", revision}}); }

void PrintDeleted(uint64_t deleted) { Print({{"deleted", deleted}}); }

void PrintWouldDelete(uint64_t count) { Print({{"would_delete", count}}); }

void PrintCounter(const Counter& counter) {
  Print({{"value", counter.value}, {"revision", counter.revision}});
}

void PrintImported(std::FILE* stream, const ImportSummary& summary) {
  Json object = {{"imported", summary.strings + summary.hashes},
                 {"strings", summary.strings},
                 {"hashes", summary.hashes},
                 {"expired", summary.expired}};
  if (summary.redis) {
    object["skipped"] = summary.redis->left.other_types;
    object["too_large"] = summary.redis->left.too_large;
    object["vanished"] = summary.redis->left.vanished;
  }
  Print(object, stream);
}

void PrintExported(std::FILE* stream, uint64_t keys) { Print({{"exported", keys}}, stream); }

void PrintBackup(uint64_t keys, uint64_t bytes, uint64_t ranges) {
  Print({{"keys", keys}, {"bytes", bytes}, {"ranges", ranges}});
}

void PrintRestore(const backup::Plan& plan, std::optional<uint64_t> expired) {
  Json object;
  object[expired ? "restored" : "would_restore"] = plan.keys - expired.value_or(0);
  if (expired) object["expired"] = *expired;
  object["ranges"] = plan.range_count;
  object["missing"] = plan.missing;
  object["may_lack_writes"] = plan.doubtful;
  Print(object);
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
         {"ttl_ms", options.ttl ? Json(options.ttl->count()) : Json()},
         {"seconds", measurement.seconds()},
         {"ops_per_second", measurement.ops_per_second()},
         {"failed", measurement.failed},
         {"absent", measurement.absent},
         {"unsent", measurement.unsent},
         {"all", LatencyOf(measurement.all)},
         {"get", LatencyOf(measurement.gets)},
         {"put", LatencyOf(measurement.puts)}});
}

void PrintBench(const ScanMeasurement& measurement) {
  Print({{"workload", "scan"},
         {"keys", measurement.keys / measurement.first_pages.count()},
         {"seconds", measurement.seconds()},
         {"keys_per_second", measurement.keys_per_second()},
         {"first_page", LatencyOf(measurement.first_pages)}});
}

void PrintBench(const WatchMeasurement& measurement) {
  Print({{"workload", "watch"},
         {"put", LatencyOf(measurement.puts)},
         {"from_start", LatencyOf(measurement.from_start)},
         {"from_acknowledgement", LatencyOf(measurement.from_acknowledgement)}});
}

}  // namespace gyre::cli::json
