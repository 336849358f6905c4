#pragma once

// The load of `gyre bench`. It knows no particular store, so that others are measured alike.

#include <string_view>

#include "client/cli/commands.h"
#include "client/cli/workload.h"
#include "gyre/client.h"

namespace gyre::cli {

// A store under load. Its calls behave as the SDK's asynchronous ones do: they copy their
// arguments, may wait for room, and may be made by callbacks, which all run on one thread.
class Target {
 public:
  virtual ~Target() = default;

  virtual void Get(std::string_view key, Client::Callback<Entry> done) = 0;
  virtual void Put(std::string_view key, std::string_view value,
                   Client::Callback<Revision> done) = 0;
};

double ReadFractionOf(const std::string& workload);
std::string BenchKey(const BenchOptions& options, uint64_t index);

// Writes every key once, unless a write fails.
Measurement LoadKeys(Target& target, const BenchOptions& options);

// Runs the workload at its rate, or else at its concurrency, and waits for the last call.
Measurement Drive(Target& target, const BenchOptions& options);

}  // namespace gyre::cli
