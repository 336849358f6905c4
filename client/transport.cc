#include "client/transport.h"

#include <algorithm>
#include <utility>

#include <absl/container/inlined_vector.h>
#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>

#include "client/channel.h"
#include "gyre/v1/kv.grpc.pb.h"

namespace gyre::sdk {

struct Transport::Queue {
  grpc::CompletionQueue events;
  grpc::Alarm alarm;  // Its tag is its address.
  bool alarm_set = false;
};

// An open link always awaits an event, so the last event of a closed one can free it.
struct Transport::Link {
  enum class Step { kRoutes, kStart, kRead, kWrite, kFinish };

  struct Tag {
    Link* link;
    Step step;
  };

  Link(LinkId link_id, const std::string& address, grpc::CompletionQueue& queue)
      : id(link_id), events(queue), stub(v1::KV::NewStub(OpenChannel(address))) {}

  void* Expect(Tag& tag) {
    ++awaited;
    return &tag;
  }

  void AskRoutes() {
    routes_call.reset();
    routes_context.emplace();
    routes_call = stub->AsyncGetRoutes(&*routes_context, {}, &events);
    routes_call->Finish(&routes, &routes_status, Expect(on_routes));
  }

  void Cancel() {
    closed = true;
    writable = false;
    routes_context->TryCancel();
    stream_context.TryCancel();
  }

  void Advance(Step step, bool ok, Dispatcher& dispatcher, Instant now) {
    switch (step) {
      case Step::kRoutes:
        if (!routes_status.ok()) return dispatcher.OnLinkDown(id, FromGrpc(routes_status), now);
        // Moved out, since the dispatcher may ask again at once.
        dispatcher.OnRoutes(id, v1::Routes(std::move(routes)), now);
        if (closed || stream != nullptr) return;
        stream = stub->AsyncExecute(&stream_context, &events, Expect(on_start));
        return;
      case Step::kStart:
        writable = ok;
        return ReadOrFinish(ok);
      case Step::kRead:
        if (ok) dispatcher.OnResponses(id, responses, now);
        return ReadOrFinish(ok);
      case Step::kWrite:
        writable = ok && !ending;  // A failed write also fails the read, which tells why.
        requests.Clear();
        return;
      case Step::kFinish:
        return dispatcher.OnLinkDown(
            id, stream_status.ok() ? absl::UnavailableError("it hung up") : FromGrpc(stream_status),
            now);
    }
  }

  void ReadOrFinish(bool stream_is_open) {
    if (stream_is_open) return stream->Read(&responses, Expect(on_read));
    ending = true;
    writable = false;
    stream->Finish(&stream_status, Expect(on_finish));
  }

  const LinkId id;
  grpc::CompletionQueue& events;
  const std::unique_ptr<v1::KV::Stub> stub;
  int awaited = 0;  // Events.
  bool writable = false;
  bool ending = false;
  bool closed = false;

  // A call lives in its context's memory, so it comes after it and is destroyed first.
  std::optional<grpc::ClientContext> routes_context;
  std::unique_ptr<grpc::ClientAsyncResponseReader<v1::Routes>> routes_call;
  v1::Routes routes;
  grpc::Status routes_status;

  grpc::ClientContext stream_context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::RequestBatch, v1::ResponseBatch>> stream;
  v1::RequestBatch requests;
  v1::ResponseBatch responses;
  grpc::Status stream_status;

  Tag on_routes{this, Step::kRoutes};
  Tag on_start{this, Step::kStart};
  Tag on_read{this, Step::kRead};
  Tag on_write{this, Step::kWrite};
  Tag on_finish{this, Step::kFinish};
};

Transport::Transport() : queue_(std::make_unique<Queue>()) {}

Transport::~Transport() {
  for (const auto& [id, link] : links_) link->Cancel();
  queue_->events.Shutdown();
  for (Event event; queue_->events.Next(&event.tag, &event.ok);) {
  }
}

void Transport::Open(LinkId id, const std::string& address) {
  links_[id] = std::make_unique<Link>(id, address, queue_->events);
  AskRoutes(id);
}

void Transport::AskRoutes(LinkId id) { links_.at(id)->AskRoutes(); }

void Transport::Close(LinkId id) { links_.at(id)->Cancel(); }

std::optional<Transport::Event> Transport::Wait(Instant until) {
  // As a span, because gRPC reads a time point on the wall clock, which may jump.
  const Duration left = std::max<Duration>(until - std::chrono::steady_clock::now(), 0s);
  Event event;
  const auto got = queue_->events.AsyncNext(&event.tag, &event.ok,
                                            gpr_time_from_nanos(left / 1ns, GPR_TIMESPAN));
  if (got != grpc::CompletionQueue::GOT_EVENT) return std::nullopt;
  return event;
}

void Transport::Handle(Event event, Dispatcher& dispatcher, Instant now) {
  if (event.tag == &queue_->alarm) {
    queue_->alarm_set = false;
    return;
  }
  const auto [link, step] = *static_cast<Link::Tag*>(event.tag);
  if (!link->closed) link->Advance(step, event.ok, dispatcher, now);
  if (--link->awaited == 0) links_.erase(LinkId{link->id});
}

void Transport::Interrupt() {
  if (std::exchange(queue_->alarm_set, true)) return;
  queue_->alarm.Set(&queue_->events, gpr_time_0(GPR_CLOCK_MONOTONIC), &queue_->alarm);
}

void Transport::FlushAndUnlock(Dispatcher& dispatcher, std::unique_lock<std::mutex>& lock,
                               Instant now) {
  absl::InlinedVector<std::pair<Link*, void*>, 8> writes;
  for (const auto& [id, link] : links_) {
    if (!link->writable || !dispatcher.FillBatch(id, link->requests, now)) continue;
    link->writable = false;
    writes.emplace_back(link.get(), link->Expect(link->on_write));  // Which keeps the link alive.
  }
  lock.unlock();
  for (const auto& [link, tag] : writes) link->stream->Write(link->requests, tag);
}

}  // namespace gyre::sdk
