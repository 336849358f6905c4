#pragma once

#include <memory>
#include <string>

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>

#include "server/runtime/session.h"

namespace gyre::runtime {

// The pages of the HTTP door. They are served on the loop, so any answer shows that it turns.
class HttpPages {
 public:
  // `readiness` is OK, or says what the node waits for.
  explicit HttpPages(absl::AnyInvocable<absl::Status()> readiness);
  ~HttpPages();

  // A session of one request. It must not outlive the pages.
  std::unique_ptr<Session> NewSession();

 private:
  class Router;
  class Exchange;

  std::unique_ptr<Router> router_;
};

}  // namespace gyre::runtime
