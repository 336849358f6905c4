#include "tests/sim/harness/application.h"

#include <ranges>

#include "base/limits.h"
#include "tests/support/messages.h"

namespace gyre::sim {
namespace {

constexpr int kKeys = 5;
constexpr Duration kPace = 30ms;
constexpr Duration kLongestTtl = 1500ms;
constexpr Duration kMostSkew = 400ms;

std::string SteadyKey(int number) { return fmt::format("app:steady{}", number); }

}  // namespace

Application::Application(Cluster& cluster)
    : cluster_(cluster), world_(cluster.world()), random_(world_.random()) {
  for (Machine* machine : cluster.machines()) machine->SetSkew(random_.UpTo(kMostSkew));
  for (int number = 0; number < kKeys; ++number) {
    const std::string put = fmt::format("put {{ key: '{}' }}", SteadyKey(number));
    if (caller_.Do(put).code() != v1::Result::OK) world_.Fail("a well cluster refused " + put);
  }
  Watch({});
  Act();
}

void Application::Act() {
  world_.After(random_.UpTo(2 * kPace), [this] { Act(); });
  Follow();
  if (!writing_) return;
  if (random_.OneIn(30)) Scan([](const Contents&) {});
  if (random_.OneIn(40) && watcher_->in_place()) {
    Watch(watcher_->Bookmark());
    world_.Count("watches resumed");
  }
  using Deed = void (Application::*)();
  (this->*random_.OneOf<Deed>({&Application::Write, &Application::Write, &Application::Lease,
                               &Application::Transfer, &Application::ReadStale}))();
}

void Application::Write() {
  const std::string key = fmt::format("app:key{}", random_.Below(kKeys));
  const auto ignore = [](const auto&) {};
  if (random_.OneIn(20)) {
    return keyspace::DeletePrefix(caller_, Parse<v1::DeletePrefixRequest>("prefix: 'app:key'"), {},
                                  ignore);
  }
  if (random_.OneIn(4)) return caller_.Begin(fmt::format("remove {{ key: '{}' }}", key), ignore);

  const std::string value = std::to_string(++writes_) + std::string(random_.OneOf({0, 2000}), '.');
  caller_.Begin(fmt::format("put {{ key: '{}' value: '{}' }}", key, value),
                [this, key, value](const v1::Result& result) {
                  if (result.code() == v1::Result::OK) Witness(key, result.revision(), value);
                });
}

// A key that is written once, and then read until it has been absent twice.
void Application::Lease() {
  const std::string key = fmt::format("app:lease{}", ++writes_);
  const Duration ttl = 1ms + random_.UpTo(kLongestTtl);
  caller_.Begin(fmt::format("put {{ key: '{}' expiry {{ ttl_ms: {} }} }}", key, ttl / 1ms),
                [this, key, end = world_.now() + ttl - kMostSkew - 2ms](const v1::Result& result) {
                  if (result.code() == v1::Result::OK && random_.OneIn(3)) {
                    CheckLease(key, end, /*ended=*/false);
                  }
                });
}

void Application::CheckLease(const std::string& key, Duration earliest_end, bool ended) {
  caller_.Begin(fmt::format("get {{ key: '{}' }}", key), [=, this](const v1::Result& result) {
    const bool absent = result.code() == v1::Result::ABSENT;
    if (absent && world_.now() < earliest_end) world_.Fail(key + " expired early");
    if (ended && result.code() == v1::Result::OK) world_.Fail(key + " came back");
    if (ended && absent) return world_.Count("keys seen to expire");
    world_.After(random_.UpTo(300ms),
                 [=, this] { CheckLease(key, earliest_end, ended || absent); });
  });
}

void Application::Transfer() {
  const auto add = [](const char* account, int amount) {
    return fmt::format("operations {{ increment {{ key: '{{bank}}{}' amount: {} }} }}", account,
                       amount);
  };
  // Half of them fail at their last step, and must leave no trace.
  const std::string second =
      random_.OneIn(2) ? add("b", -1) : "operations { copy { key: '{bank}none' to: '{bank}b' } }";
  caller_.Begin("batch {" + add("a", 1) + second + "}", [this](const v1::Result& result) {
    if (result.code() != v1::Result::OK) return;
    if (result.results(0).number() + result.results(1).number() != 0) {
      world_.Fail("a batch was applied in part");
    }
  });
}

void Application::ReadStale() {
  const bool steady = random_.OneIn(3);
  const int number = random_.Below(kKeys);
  const std::string key = steady ? SteadyKey(number) : fmt::format("app:key{}", number);
  caller_.Begin(fmt::format("get {{ key: '{}' stale: true }}", key),
                [this, key, steady](const v1::Result& result) {
                  if (result.code() == v1::Result::OK)
                    Witness(key, result.revision(), result.value());
                  if (result.code() == v1::Result::ABSENT && steady)
                    world_.Fail(key + " is missing");
                });
}

void Application::Scan(std::function<void(const Contents&)> done) {
  ScanOn(scans_.emplace_back(
      std::make_shared<keyspace::Scanner>(caller_, Parse<v1::ScanRequest>("prefix: 'app:'"), 1s),
      Contents(), std::move(done)));
}

void Application::ScanOn(Listing& scan) {
  scan.scanner->Next([this, &scan](const absl::StatusOr<keyspace::Items>& page) {
    if (!page.ok()) {
      world_.Count("scans that went on after an error");
    } else if (page->empty()) {
      for (int number = 0; number < kKeys; ++number) {
        if (!scan.found.contains(SteadyKey(number))) world_.Fail("a scan missed a key");
      }
      return scan.done(scan.found);
    } else {
      for (const v1::Item& item : *page) {
        if (scan.found.lower_bound(item.key()) != scan.found.end()) {
          world_.Fail("a scan is out of order at " + item.key());
        }
        Witness(item.key(), item.revision(), item.value());
        scan.found[item.key()] = item;
      }
    }
    world_.After(random_.UpTo(kPace), [this, &scan] { ScanOn(scan); });
  });
}

void Application::Watch(const std::string& bookmark) {
  auto request = Parse<v1::WatchRequest>("prefix: 'app:'");
  request.set_bookmark(bookmark);
  watcher_ = keyspace::Watcher::Start(caller_, request, [] {}).value();
  if (!bookmark.empty()) return;
  ++watches_;
  listing_ = listed_ = false;
  heard_.clear();
  mirror_.clear();
}

void Application::Follow() {
  watcher_->Tick();
  for (const v1::Item& change : watcher_->Take()) {
    if (change.revision() < std::exchange(heard_[change.key()], change.revision())) {
      world_.Fail("the watch went back in time: " + change.ShortDebugString());
    }
    Mirror(change);
    world_.Count("changes watched");
  }
  if (!watcher_->status().ok()) {
    if (!absl::IsOutOfRange(watcher_->status())) world_.Fail(watcher_->status().ToString());
    world_.Count("watches that had to list again");
    return Watch({});
  }
  if (!watcher_->in_place() || std::exchange(listing_, true)) return;
  Scan([this, watch = watches_](const Contents& found) {
    if (watch != watches_) return;
    for (const auto& [key, item] : found) Mirror(item);
    listed_ = true;
  });
}

void Application::Mirror(const v1::Item& item) {
  if (!item.deleted()) Witness(item.key(), item.revision(), item.value());
  v1::Item& known = mirror_[item.key()];
  if (item.revision() >= known.revision()) known = item;
}

void Application::Witness(const std::string& key, uint64_t revision, const std::string& value) {
  const std::string write = key + "=" + value;
  const auto known = witnessed_.try_emplace({cluster_.RangeOf(key), revision}, write).first;
  if (known->second != write) {
    world_.Fail(
        fmt::format("revision {} was both {:.30} and {:.30}", revision, known->second, write));
  }
}

void Application::Finish() {
  cluster_.RunFor(kDefaultTimeout);  // For the last writes to end, one way or the other.

  // Nobody reads most leases, so only the sweeper can take them out of the mirror.
  const auto leases_gone = [this](Cluster&) {
    return listed_ && std::ranges::all_of(mirror_, [](const auto& each) {
             return each.second.deleted() || each.second.expires_at_ms() == 0;
           });
  };
  if (!cluster_.RunUntil(leases_gone))
    return world_.Fail("the mirror holds a key that has expired");

  const auto held = std::make_shared<Contents>();
  Scan([held](const Contents& found) { *held = found; });
  const auto mirrored = [&](Cluster&) {
    const auto present = [](const auto& each) { return !each.second.deleted(); };
    const auto revision = [](const auto& each) {
      return std::pair(each.first, each.second.revision());
    };
    return !held->empty() && listed_ &&
           std::ranges::equal(*held, mirror_ | std::views::filter(present), {}, revision, revision);
  };
  if (!cluster_.RunUntil(mirrored)) world_.Fail("the watch has missed a change");
}

}  // namespace gyre::sim
