#include "tests/sim/harness/describe.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gyre::sim {
namespace {

constexpr size_t kLongestMessage = 300;

std::string Brief(const google::protobuf::Message& message) {
  return message.ShortDebugString().substr(0, kLongestMessage);
}

std::string Describe(const NodeList& nodes) {
  std::string text;
  for (const NodeId node : nodes) text += " " + sim::Describe(node);
  return text;
}

}  // namespace

std::string Describe(NodeId node) { return fmt::format("{:04x}", Raw(node) >> 48); }

std::string Describe(Ballot ballot) {
  return fmt::format("{}.{}.{}", Raw(ballot.epoch), ballot.round, Describe(ballot.node));
}

std::string Describe(Position position) {
  return fmt::format("{}/{}", Describe(position.ballot), position.seq);
}

std::string Describe(const Ring& ring) {
  const v1::ChangeRecord& change = ring.proto().change();
  std::string text = fmt::format(
      "ring {} {} \"{}\"{}", Raw(ring.epoch()), v1::Ring::Phase_Name(ring.proto().phase()),
      Printable(change.description()), change.cancelled() ? " cancelled" : "");
  for (size_t range = 0; range <= ring.range_count(); ++range) {
    const Placement& placement = ring.PlacementOf(static_cast<RangeId>(range));
    text += fmt::format("; r{}:{}", range, Describe(placement.current));
    if (placement.moving()) text += " ->" + Describe(placement.next);
  }
  return text;
}

std::string Describe(const v1::Frame& frame) {
  std::string text;
  if (frame.has_ring()) text += fmt::format(" [ring {}]", frame.ring().epoch());
  for (v1::RangeMessage message : frame.messages()) {
    text += fmt::format(" [r{} {} ", message.range(), Describe(Decode(message.ballot())));
    message.clear_range();
    message.clear_ballot();
    text += Brief(message) + "]";
  }
  if (frame.has_probe()) text += fmt::format(" [probe {}]", Brief(frame.probe()));
  for (const auto& each : frame.confirmations()) text += fmt::format(" [confirm {}]", Brief(each));
  for (const auto& each : frame.forwards()) text += fmt::format(" [forward {}]", Brief(each));
  for (const auto& each : frame.responses()) text += fmt::format(" [response {}]", Brief(each));
  if (!frame.rejection().empty()) text += " [rejection]";
  return text;
}

}  // namespace gyre::sim
