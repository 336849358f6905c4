#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "keyspace/gateway.h"

namespace gyre::keyspace {

// Ranges in memory that answer lists and polls as operation.proto allows, in a seeded order.
class Ranges final : public Gateway {
 public:
  explicit Ranges(uint32_t count, uint64_t seed = 1, ClusterId cluster = ClusterId{7});

  const Ring* ring() override { return ring_.get(); }
  void Submit(v1::Request&& request, Done&& done) override;

  void Put(const std::string& key, std::string value);
  void Delete(const std::string& key);
  // Polls from before now are too far behind.
  void Forget();

  // Answers one request. False if there are only polls with nothing to tell.
  bool Step();
  void Settle();

  std::mt19937_64 random;
  int percent_refused = 0;
  int percent_cut_short = 0;  // Of pages, which may leave them empty.
  size_t requests = 0;
  size_t bytes_answered = 0;

 private:
  struct Range {
    std::map<std::string, v1::Item> items;
    std::vector<v1::Item> changes;  // The one at index i has seq i + 1.
    uint64_t floor = 0;
  };

  bool Chance(int percent) { return std::cmp_less(random() % 100, percent); }
  bool Waits(const v1::Operation& operation) const;
  void Record(v1::Item change);
  void List(const v1::ListRequest& list, v1::Page& page);
  void Poll(const v1::PollRequest& poll, v1::Result& result);

  RingPtr ring_;
  std::vector<Range> ranges_;
  std::vector<std::pair<v1::Operation, Done>> pending_;
};

}  // namespace gyre::keyspace
