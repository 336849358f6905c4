#pragma once

#include <functional>
#include <vector>

#include "tests/sim/harness/cluster.h"
#include "tests/sim/harness/load.h"

namespace gyre::sim {

// Brings faults and changes of the ring upon a cluster, at random, from its construction until
// Stop. Each nemesis uses its own random subset of them, because some bugs show only when others'
// noise is absent (swarm testing). The cluster must not be run after it is destroyed.
class Nemesis {
 public:
  Nemesis(Cluster& cluster, Load& load);

  // Ends every fault, and starts every machine that is down, unless it has said that it was
  // removed.
  void Stop();

 private:
  using Fault = void (Nemesis::*)(Machine& victim);
  using Change = void (Nemesis::*)();
  // Whether a frame marks a moment at which a fault would hurt most.
  using Trigger = bool (*)(const v1::Frame& frame);

  void Strike();
  void SetAmbush();
  void Later(Duration delay, std::function<void()> event);  // Unless it has stopped by then.
  Duration Spell();
  Machine::Unsynced AnyUnsynced();

  void Crash(Machine& victim);
  void CrashAll(Machine& victim);
  void StopCleanly(Machine& victim);
  void Freeze(Machine& victim);
  void StallDisk(Machine& victim);
  void SlowDisk(Machine& victim);
  void Isolate(Machine& victim);
  void Deafen(Machine& victim);
  void Mute(Machine& victim);
  void Split(Machine& victim);
  void CutOnePath(Machine& victim);
  void ClogPaths(Machine& victim);
  void BreakLink(Machine& victim);
  void Storm(Machine& victim);
  void CutFor(Duration spell, Machine& from, Machine& to);
  void Revive(Machine& machine);

  void Operate();
  void Ask(Duration delay, const v1::ChangeRequest& request);
  void AskToJoin();
  void AskToDecommission();
  void AskToRemove();
  void AskToReplace();
  void AskToReweight();
  void AskToSetReplicas();
  Machine& AnyMember();
  bool AnyoneCrashed() const;
  Machine& LoseAMember();
  Machines Newcomers(size_t wanted);

  Cluster& cluster_;
  Load& load_;
  World& world_;
  Random& random_;
  const Weather calm_;
  const Hardware sound_;

  std::vector<Fault> faults_;
  std::vector<Change> changes_;
  Duration pace_;  // Between faults, on average.
  int cancel_percent_;
  Trigger ambush_ = nullptr;
  Epoch epoch_seen_{};
  bool stopped_ = false;
};

}  // namespace gyre::sim
