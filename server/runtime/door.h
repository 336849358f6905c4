#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "server/runtime/listener.h"
#include "server/runtime/poller.h"
#include "server/runtime/session.h"

namespace gyre::runtime {

// A port where each connection gets a session. A turn costs a busy client one read and one write.
// It must last for as long as the poller turns.
class Door {
 public:
  using NewSession = absl::AnyInvocable<std::unique_ptr<Session>(Session::Wake)>;

  Door(Poller& poller, Descriptor listening, Admission admission, std::string apology,
       NewSession new_session);
  ~Door();

  // From now on, deals new connections out among these doors, each on a poller of its own.
  void ShareWith(std::span<Door* const> doors) { doors_.assign(doors.begin(), doors.end()); }

  // Takes no more connections or input. Each connection closes once it has all its answers.
  void Close();
  bool empty() const;

 private:
  class Connection;

  void Deal(Descriptor socket);
  void Serve(Descriptor socket);

  Poller& poller_;
  NewSession new_session_;
  std::vector<char> scratch_;  // All read into this, so that an idle connection holds no buffer.
  std::list<Connection> connections_;
  std::list<Connection> lingering_;  // Their sessions are over.
  std::vector<Door*> doors_ = {this};
  size_t dealt_ = 0;
  bool closed_ = false;
  Listener listener_;
};

}  // namespace gyre::runtime
