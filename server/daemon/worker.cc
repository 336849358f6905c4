#include "server/daemon/worker.h"

#include <memory>
#include <utility>
#include <vector>

namespace gyre::runtime {

Worker::Worker(Parts parts)
    : poller_(parts.poller),
      replicator_(parts.replicator),
      disk_(parts.disk),
      link_address_of_(std::move(parts.link_address_of)),
      redis_shared_(parts.redis),
      courier_(poller_, replicator_, parts.lane),
      link_(poller_, std::move(parts.link_port), parts.budget.link, parts.node, *this),
      redis_(NewRedisDoor(std::move(parts.redis_port), parts.budget.redis, redis::Port::kMain)),
      redis_cluster_(NewRedisDoor(std::move(parts.redis_cluster_port), parts.budget.redis,
                                  redis::Port::kCluster)) {
  poller_.OnTurn([this] { replicator_.SetClock(std::chrono::system_clock::now()); });
}

Door Worker::NewRedisDoor(Descriptor listening, Admission admission, redis::Port port) {
  return {poller_, std::move(listening), admission, "-ERR max number of clients reached\r\n",
          [backend = static_cast<redis::Backend*>(this), port](Session::Wake wake) {
            return std::make_unique<redis::Session>(*backend, port, std::move(wake));
          }};
}

void Worker::Connect(std::span<Worker* const> workers) {
  std::vector<Courier*> couriers;
  std::vector<Link*> links;
  std::vector<Door*> doors;
  std::vector<Door*> cluster_doors;
  for (Worker* worker : workers) {
    couriers.push_back(&worker->courier_);
    links.push_back(&worker->link_);
    doors.push_back(&worker->redis_);
    cluster_doors.push_back(&worker->redis_cluster_);
  }
  for (Courier* courier : couriers) courier->Connect(couriers);
  links.front()->ShareWith(links);
  doors.front()->ShareWith(doors);
  cluster_doors.front()->ShareWith(cluster_doors);
}

void Worker::AdoptSlotMap(redis::SlotMapPtr map) {
  poller_.Post([this, map = std::move(map)] { slot_map_ = map; });
}

void Worker::CloseRedis() {
  redis_.Close();
  redis_cluster_.Close();
}

void Worker::Release() {
  // Peers come first: their way to the disk is longer.
  link_.Flush();
  if (sealed_ == nullptr) return;
  disk_.Write(*std::exchange(sealed_, nullptr),
              [this] { poller_.Post([this] { replicator_.OnSynced(); }); });
}

replication::Replicator::Reception Worker::OnFrame(v1::Frame& frame) {
  return replicator_.OnFrame(frame);
}

void Worker::Submit(v1::Request&& request, replication::Done&& done) {
  courier_.Submit(std::move(request), std::move(done));
}

}  // namespace gyre::runtime
