#pragma once

// What an operator asks for, as the CLI would send it.

#include <cstdint>

#include "gyre/v1/admin.pb.h"
#include "tests/sim/harness/cluster.h"

namespace gyre::sim {

inline v1::ChangeRequest Join(const Machines& machines) {
  v1::ChangeRequest request;
  for (const Machine* machine : machines) request.mutable_join()->add_names(machine->name());
  return request;
}

inline v1::ChangeRequest Decommission(const Machines& machines) {
  v1::ChangeRequest request;
  for (const Machine* machine : machines) {
    request.mutable_decommission()->add_names(machine->name());
  }
  return request;
}

inline v1::ChangeRequest Remove(const Machine& dead) {
  v1::ChangeRequest request;
  request.set_remove(dead.name());
  return request;
}

inline v1::ChangeRequest Replace(const Machine& dead, const Machine& pending) {
  v1::ChangeRequest request;
  request.mutable_replace()->set_old_name(dead.name());
  request.mutable_replace()->set_new_name(pending.name());
  return request;
}

inline v1::ChangeRequest Reweight(const Machine& member, double weight) {
  v1::ChangeRequest request;
  request.mutable_reweight()->set_name(member.name());
  request.mutable_reweight()->set_weight(weight);
  return request;
}

inline v1::ChangeRequest SetReplicas(uint32_t replicas) {
  v1::ChangeRequest request;
  request.set_set_replicas(replicas);
  return request;
}

inline v1::ChangeRequest Cancel() {
  v1::ChangeRequest request;
  request.mutable_cancel();
  return request;
}

}  // namespace gyre::sim
