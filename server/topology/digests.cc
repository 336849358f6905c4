#include "server/topology/digests.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include <xxhash.h>

namespace gyre::topology {
namespace {

using Digest = v1::Digests::Digest;

constexpr size_t kRowsBetweenChecks = 1024;

// Each piece is hashed by itself, so bytes cannot shift unnoticed from a key into its value.
uint64_t Chain(uint64_t hash, std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
}

struct Witness {
  NodeId node;
  uint64_t position;
  uint64_t state;
};

uint64_t MostCommon(const std::vector<Witness>& witnesses, uint64_t Witness::* field) {
  const auto frequency = [&](const Witness& witness) {
    return std::ranges::count(witnesses, witness.*field, field);
  };
  return std::ranges::max(witnesses, {}, frequency).*field;
}

void Compare(const Ring& ring, RangeId range, const std::map<NodeId, v1::Digests>& digests,
             v1::VerifyProgress& progress) {
  size_t live = 0;
  std::vector<Witness> witnesses;
  for (const NodeId voter : ring.PlacementOf(range).voters()) {
    const auto answer = digests.find(voter);
    if (answer == digests.end()) continue;
    ++live;
    for (const Digest& digest : answer->second.digests()) {
      if (digest.range() != Raw(range)) continue;
      witnesses.push_back({voter, digest.position(), digest.state()});
    }
  }
  if (witnesses.empty()) return progress.add_unchecked(Raw(range));

  const uint64_t position = MostCommon(witnesses, &Witness::position);
  std::erase_if(witnesses, [&](const Witness& witness) { return witness.position != position; });
  const uint64_t state = MostCommon(witnesses, &Witness::state);
  const size_t agreeing = std::ranges::count(witnesses, state, &Witness::state);
  if (agreeing == witnesses.size()) {
    if (agreeing < live) progress.add_unchecked(Raw(range));
    return;
  }

  v1::VerifyProgress::Mismatch& mismatch = *progress.add_mismatches();
  mismatch.set_range(Raw(range));
  for (const Witness& witness : witnesses) {
    if (witness.state == state && 2 * agreeing > witnesses.size()) continue;
    mismatch.add_names(ring.FindMember(witness.node)->name());
  }
}

}  // namespace

std::optional<Digest> DigestOf(RangeId range, replication::Snapshot snapshot,
                               absl::FunctionRef<bool()> cancelled) {
  uint64_t state = Chain(0, snapshot.receipts.SerializeAsString());
  for (size_t rows = 0; snapshot.rows->Valid(); snapshot.rows->Next()) {
    if (rows++ % kRowsBetweenChecks == 0 && cancelled()) return std::nullopt;
    state = Chain(Chain(state, snapshot.rows->key()), snapshot.rows->value());
  }
  v1::Position position;
  Encode(snapshot.position, &position);

  Digest digest;
  digest.set_range(Raw(range));
  digest.set_position(Chain(0, position.SerializeAsString()));
  digest.set_state(state);
  return digest;
}

v1::VerifyProgress CompareDigests(const Ring& ring, std::span<const RangeId> ranges,
                                  const std::map<NodeId, v1::Digests>& digests) {
  v1::VerifyProgress progress;
  for (const RangeId range : ranges) Compare(ring, range, digests, progress);
  return progress;
}

}  // namespace gyre::topology
