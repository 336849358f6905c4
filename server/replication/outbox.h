#pragma once

#include "gyre/v1/link.pb.h"
#include "membership/ids.h"
#include "storage/engine.h"

namespace gyre::replication {

// Where replication's effects go. Neither call may call back into the state machine.
class Outbox {
 public:
  virtual ~Outbox() = default;

  // For the peer's lane `frame.to_lane()`. The frame is valid during the call only. It may be
  // dropped, as when there is no connection.
  virtual void Send(NodeId peer, const v1::Frame& frame) = 0;

  // Has the engine write the batch, which stays valid until the answer: OnSynced.
  virtual void Write(const storage::Batch& batch) = 0;
};

}  // namespace gyre::replication
