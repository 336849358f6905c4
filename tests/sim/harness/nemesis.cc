#include "tests/sim/harness/nemesis.h"

#include <algorithm>
#include <utility>

#include "tests/sim/harness/changes.h"

namespace gyre::sim {
namespace {

using Message = v1::RangeMessage;

constexpr size_t kMostMachines = 9;
constexpr Duration kOperatorInterval = 50ms;
// From a node's death to the request to remove it.
constexpr Duration kMourning = 500ms;

template <Message::KindCase Kind>
bool Carries(const v1::Frame& frame) {
  return sim::Carries(frame, Kind);
}

bool CarriesRing(const v1::Frame& frame) { return frame.has_ring(); }
bool CarriesProbe(const v1::Frame& frame) { return frame.has_probe(); }
bool CarriesResponse(const v1::Frame& frame) { return !frame.responses().empty(); }

}  // namespace

Nemesis::Nemesis(Cluster& cluster, Load& load)
    : cluster_(cluster),
      load_(load),
      world_(cluster.world()),
      random_(world_.random()),
      calm_(cluster.network().weather),
      sound_(cluster.machine(0).hardware),
      pace_(random_.OneOf<Duration>({60ms, 150ms, 400ms, 1s})),
      cancel_percent_(random_.OneOf({0, 20, 60})) {
  while (faults_.empty()) {
    for (const Fault fault :
         {&Nemesis::Crash, &Nemesis::Crash, &Nemesis::CrashAll, &Nemesis::StopCleanly,
          &Nemesis::Freeze, &Nemesis::StallDisk, &Nemesis::SlowDisk, &Nemesis::Isolate,
          &Nemesis::Deafen, &Nemesis::Mute, &Nemesis::Split, &Nemesis::CutOnePath,
          &Nemesis::ClogPaths, &Nemesis::BreakLink, &Nemesis::Storm}) {
      if (random_.OneIn(3)) faults_.push_back(fault);
    }
  }
  const bool changes_ring = !random_.OneIn(3);
  for (const Change change :
       {&Nemesis::AskToJoin, &Nemesis::AskToDecommission, &Nemesis::AskToRemove,
        &Nemesis::AskToReplace, &Nemesis::AskToReweight, &Nemesis::AskToSetReplicas}) {
    if (changes_ring && random_.OneIn(2)) changes_.push_back(change);
  }

  cluster_.network().filter = [this](Machine& from, Machine& to, const v1::Frame& frame) {
    if (ambush_ == nullptr || !ambush_(frame)) return Network::Fate::kDeliver;
    ambush_ = nullptr;
    world_.Count("ambushes");
    // Either as the frame leaves, or about when it has been taken in and is not yet synced.
    Machine& victim = random_.OneIn(2) ? from : to;
    Later(random_.OneIn(2) ? Duration{} : random_.UpTo(2 * calm_.latency + sound_.fsync),
          [this, &victim] { (this->*random_.Pick(faults_))(victim); });
    return random_.OneIn(4) ? Network::Fate::kDrop : Network::Fate::kDeliver;
  };
  Later(random_.UpTo(pace_), [this] { Strike(); });
  if (!changes_.empty()) Operate();
}

void Nemesis::Stop() {
  world_.Trace("all faults end");
  stopped_ = true;
  cluster_.network().filter = nullptr;
  cluster_.network().weather = calm_;
  cluster_.network().Heal();
  for (Machine* machine : cluster_.machines()) {
    machine->hardware = sound_;
    machine->Thaw();
    machine->ResumeDisk();
    Revive(*machine);
  }
}

void Nemesis::Later(Duration delay, std::function<void()> event) {
  world_.After(delay, [this, event = std::move(event)] {
    if (!stopped_) event();
  });
}

// How long a fault lasts: from a blink to well past every timeout.
Duration Nemesis::Spell() {
  const Duration silence = cluster_.machine(0).options.replication.silence;
  return random_.UpTo(random_.OneOf<Duration>({20ms, silence / 2, 2 * silence, 3 * silence}));
}

Machine::Unsynced Nemesis::AnyUnsynced() {
  return static_cast<Machine::Unsynced>(random_.Below(3));
}

void Nemesis::Strike() {
  Later(random_.UpTo(2 * pace_), [this] { Strike(); });
  if (random_.OneIn(2)) load_.Burst();
  if (random_.OneIn(2)) return SetAmbush();
  Later(random_.UpTo(2 * calm_.latency + sound_.fsync),
        [this] { (this->*random_.Pick(faults_))(cluster_.AnyMachine()); });
}

void Nemesis::SetAmbush() {
  ambush_ = random_.OneOf<Trigger>(
      {Carries<Message::kEntry>, Carries<Message::kEntry>, Carries<Message::kHolding>,
       Carries<Message::kPrepare>, Carries<Message::kPromise>, Carries<Message::kAnnounce>,
       Carries<Message::kReport>, Carries<Message::kPart>, Carries<Message::kResign>, CarriesRing,
       CarriesProbe, CarriesResponse});
}

// ---- Processes and disks ----

void Nemesis::Revive(Machine& machine) {
  if (machine.exit() && cluster_.ring().WasRemoved(machine.id())) return;
  if (machine.exit() && !machine.exit()->clean) {
    return world_.Fail(fmt::format("{} gave up: {}", machine.name(), machine.exit()->reason));
  }
  if (!machine.stopping()) return machine.Start();
  world_.After(20ms, [this, &machine] { Revive(machine); });
}

void Nemesis::Crash(Machine& victim) {
  if (!victim.running()) return;
  world_.Count("crashes");
  if (random_.OneIn(2)) {
    victim.Kill(AnyUnsynced());
  } else {
    victim.CutPower(AnyUnsynced());
  }
  Later(Spell(), [this, &victim] { Revive(victim); });
}

void Nemesis::CrashAll(Machine& victim) {
  if (!random_.OneIn(3)) return Crash(victim);
  world_.Count("crashes of all nodes at once");
  for (Machine* machine : cluster_.machines()) Crash(*machine);
}

void Nemesis::StopCleanly(Machine& victim) {
  world_.Count("clean stops");
  victim.Stop();
  Later(20ms + Spell(), [this, &victim] { Revive(victim); });
}

void Nemesis::Freeze(Machine& victim) {
  world_.Count("freezes");
  victim.Freeze();
  Later(Spell(), [&victim] { victim.Thaw(); });
}

void Nemesis::StallDisk(Machine& victim) {
  world_.Count("stalled disks");
  victim.StallDisk();
  Later(Spell(), [&victim] { victim.ResumeDisk(); });
}

void Nemesis::SlowDisk(Machine& victim) {
  victim.hardware.fsync = random_.OneOf<Duration>({30ms, 100ms, 500ms});
  world_.Trace("{}'s disk slows to {} ms", victim.name(), victim.hardware.fsync / 1ms);
  Later(Spell(), [this, &victim] { victim.hardware = sound_; });
}

// ---- The network ----

void Nemesis::CutFor(Duration spell, Machine& from, Machine& to) {
  if (&from == &to) return;
  world_.Trace("nothing passes from {} to {} for {} ms", from.name(), to.name(), spell / 1ms);
  Network::Path& path = cluster_.network().path(from, to);
  ++path.cuts;
  Later(spell, [&path] { --path.cuts; });
}

void Nemesis::Isolate(Machine& victim) {
  const Duration spell = Spell();
  for (Machine* other : cluster_.machines()) {
    CutFor(spell, victim, *other);
    CutFor(spell, *other, victim);
  }
}

void Nemesis::Deafen(Machine& victim) {
  const Duration spell = Spell();
  for (Machine* other : cluster_.machines()) CutFor(spell, *other, victim);
}

void Nemesis::Mute(Machine& victim) {
  const Duration spell = Spell();
  for (Machine* other : cluster_.machines()) CutFor(spell, victim, *other);
}

// Into two sides, and perhaps some machines that reach both.
void Nemesis::Split(Machine& victim) {
  Machines sides[3] = {{&victim}};
  const int kinds = random_.Between(2, 3);
  for (Machine* machine : cluster_.machines()) {
    if (machine != &victim) sides[random_.Below(kinds)].push_back(machine);
  }
  const Duration spell = Spell();
  for (Machine* one : sides[0]) {
    for (Machine* other : sides[1]) {
      CutFor(spell, *one, *other);
      CutFor(spell, *other, *one);
    }
  }
}

void Nemesis::CutOnePath(Machine& victim) {
  Machine& other = cluster_.AnyMachine();
  CutFor(Spell(), victim, other);
}

// As TCP does to a cut that heals in time: everything arrives, late.
void Nemesis::ClogPaths(Machine& victim) {
  const bool inward = random_.OneIn(2);
  for (Machine* other : cluster_.machines()) {
    Network& network = cluster_.network();
    Network::Path& path = inward ? network.path(*other, victim) : network.path(victim, *other);
    path.clear_at = std::max(path.clear_at, world_.now() + Spell());
  }
  world_.Trace("the paths {} {} clog", inward ? "to" : "from", victim.name());
}

// One end may notice long before the other, or alone.
void Nemesis::BreakLink(Machine& victim) {
  Machine& other = cluster_.AnyMachine();
  victim.OnHungUp(other);
  if (random_.OneIn(2)) Later(Spell(), [&victim, &other] { other.OnHungUp(victim); });
}

void Nemesis::Storm(Machine& /*victim*/) {
  Weather& weather = cluster_.network().weather;
  weather = {.latency = calm_.latency * random_.OneOf({1, 10}),
             .loss = random_.OneOf({0, 2, 20}),
             .duplication = random_.OneOf({0, 20}),
             .straggling = random_.OneOf({0, 2, 20})};
  world_.Trace("a storm begins");
  Later(2 * Spell(), [this, &weather] { weather = calm_; });
}

// ---- The operator ----

void Nemesis::Operate() {
  Later(random_.UpTo(2 * kOperatorInterval), [this] { Operate(); });
  const Ring& ring = cluster_.ring();
  const bool new_ring = std::exchange(epoch_seen_, ring.epoch()) != ring.epoch();
  if (new_ring && !ring.stable() && random_.Percent(cancel_percent_)) Ask({}, Cancel());
  // Mostly between changes, but also into one.
  if (random_.OneIn(ring.stable() ? 10 : 100)) (this->*random_.Pick(changes_))();
}

void Nemesis::Ask(Duration delay, const v1::ChangeRequest& request) {
  Later(delay, [this, request] {
    Machine& via = cluster_.AnyMachine();
    world_.Trace("the operator asks {}: {}", via.name(), request.ShortDebugString());
    via.Post([this, request](Node& node) {
      node.Change(request, [this](const absl::StatusOr<v1::Plan>& plan) {
        world_.Trace("the operator is told: {}", plan.status().ToString());
      });
    });
  });
}

Machine& Nemesis::AnyMember() {
  const std::span<const v1::Member> members = cluster_.ring().members();
  return cluster_.MachineOf(NodeId{random_.Pick(members).id()});
}

bool Nemesis::AnyoneCrashed() const {
  return std::ranges::any_of(cluster_.machines(), [](const Machine* machine) {
    return !machine->running() && !machine->exit();
  });
}

// It comes back in the end all the same, as it may hold a vote that its ranges cannot do without.
Machine& Nemesis::LoseAMember() {
  Machine& lost = AnyMember();
  if (random_.OneIn(4)) {
    Isolate(lost);
  } else {
    lost.CutPower(AnyUnsynced());
    Later(2s + random_.UpTo(3s), [this, &lost] { Revive(lost); });
  }
  return lost;
}

Machines Nemesis::Newcomers(size_t wanted) {
  Machines newcomers = cluster_.Running();
  std::erase_if(newcomers, [this](const Machine* machine) {
    const Ring& ring = cluster_.ring();
    return ring.FindMember(machine->id()) != nullptr || ring.WasRemoved(machine->id());
  });
  while (newcomers.size() < wanted && cluster_.machines().size() < kMostMachines) {
    Machine& machine = *newcomers.emplace_back(&cluster_.AddMachine());
    machine.options.seeds = {AnyMember().options.address};
    machine.options.auto_join = random_.OneIn(8);
    machine.Start();
  }
  newcomers.resize(std::min(wanted, newcomers.size()));
  return newcomers;
}

void Nemesis::AskToJoin() {
  const Machines newcomers = Newcomers(random_.OneOf({1, 1, 2, 3}));
  if (!newcomers.empty()) Ask(random_.UpTo(500ms), Join(newcomers));
}

void Nemesis::AskToDecommission() {
  Machines leavers = {&AnyMember()};
  if (random_.OneIn(4)) leavers.push_back(&AnyMember());
  Ask({}, Decommission(leavers));
}

void Nemesis::AskToRemove() {
  if (AnyoneCrashed()) return;
  Ask(kMourning, Remove(LoseAMember()));
}

void Nemesis::AskToReplace() {
  if (AnyoneCrashed()) return;
  const Machines newcomers = Newcomers(1);
  if (!newcomers.empty()) Ask(kMourning, Replace(LoseAMember(), *newcomers.front()));
}

void Nemesis::AskToReweight() {
  const Machine& member = AnyMember();
  Ask({}, Reweight(member, random_.OneOf({0.2, 1.0, 3.0})));
}

void Nemesis::AskToSetReplicas() {
  Ask({}, SetReplicas(random_.Between(1, std::min<int>(5, cluster_.ring().members().size()))));
}

}  // namespace gyre::sim
