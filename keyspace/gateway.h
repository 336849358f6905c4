// Work that spans ranges is written once, against a Gateway, for the SDK and for every door.
#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "gyre/v1/kv.pb.h"
#include "membership/ring.h"

namespace gyre::keyspace {

// Called exactly once, unless the gateway is destroyed first. It may submit more requests.
using Done = absl::AnyInvocable<void(v1::Response&&)>;

// Takes each request to its range, through failovers and moves. For one thread at a time.
class Gateway {
 public:
  // Null until there is a cluster, and then every request is refused with the reason.
  virtual const Ring* ring() = 0;

  // `done` runs by the request's timeout, and never inside this call. A write applies once at most,
  // and the outcome speaks for all attempts: DONE, INVALID, NOT_APPLIED or UNKNOWN.
  virtual void Submit(v1::Request&& request, Done&& done) = 0;

 protected:
  ~Gateway() = default;
};

// The range that it names, or that of its first key. Only CheckOneRange shows that it exists.
RangeId RangeOf(const Ring& ring, const v1::Operation& operation);

// InvalidArgument, with a bare reason, if its keys lie in several ranges or it names an unknown
// one.
absl::StatusOr<RangeId> CheckOneRange(const Ring& ring, const v1::Operation& operation);
absl::StatusOr<RangeId> CheckOneRange(const Ring& ring, const v1::Request& request);  // Not empty.

}  // namespace gyre::keyspace
