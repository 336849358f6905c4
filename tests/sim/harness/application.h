#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "keyspace/scanner.h"
#include "keyspace/watcher.h"
#include "tests/sim/harness/caller.h"

namespace gyre::sim {

// Uses what the checker has no model of, on keys of its own: deadlines, batches, stale reads, scans
// and a watch that keeps a mirror. It fails the run when one of their promises breaks. The cluster
// must not be run after it is destroyed.
class Application {
 public:
  explicit Application(Cluster& cluster);  // The cluster must be well.

  void StopWriting() { writing_ = false; }
  // After that, once the cluster is well again: compares the mirror with the keys.
  void Finish();

 private:
  using Contents = std::map<std::string, v1::Item>;

  struct Listing {
    std::shared_ptr<keyspace::Scanner> scanner;
    Contents found;
    std::function<void(const Contents&)> done;
  };

  void Act();
  void Write();
  void Lease();
  void CheckLease(const std::string& key, Duration earliest_end, bool ended);
  void Transfer();
  void ReadStale();
  void Scan(std::function<void(const Contents&)> done);
  void ScanOn(Listing& scan);

  void Watch(const std::string& bookmark);
  void Follow();
  void Mirror(const v1::Item& item);
  // Whoever sees a revision of a range must see the same write there.
  void Witness(const std::string& key, uint64_t revision, const std::string& value);

  Cluster& cluster_;
  World& world_;
  Random& random_;
  Caller caller_{cluster_};
  bool writing_ = true;
  int writes_ = 0;
  std::map<std::pair<RangeId, uint64_t>, std::string> witnessed_;
  std::deque<Listing> scans_;

  std::shared_ptr<keyspace::Watcher> watcher_;
  int watches_ = 0;  // Begun without a bookmark.
  bool listing_ = false;
  bool listed_ = false;
  std::map<std::string, uint64_t> heard_;  // The latest revision that the watch showed.
  Contents mirror_;                        // Deleted keys too.
};

}  // namespace gyre::sim
