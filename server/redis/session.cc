#include "server/redis/session.h"

#include <utility>

#include "proto/operation.h"
#include "server/redis/arguments.h"
#include "server/redis/execute.h"
#include "server/redis/table.h"

namespace gyre::redis {

Session::Session(Backend& backend, Port port, Wake wake)
    : clients_(backend.shared().clients),
      connection_{.backend = backend, .port = port, .client = clients_.Add()},
      wake_(std::move(wake)),
      pipeline_(connection_, output_, wake_) {}

Session::~Session() { clients_.Remove(connection_.client); }

bool Session::wants_input() const {
  // Many clients read nothing until they have written their whole pipeline.
  const bool room =
      backlog_.empty() || (pipeline_.output_full() && backlog_.size() < kBacklogBytes);
  return room && !input_ended_;
}

void Session::Receive(std::string_view bytes) {
  if (redirected_.has_value() && idle() && output_.empty() && parser_.between_commands()) {
    redirected_.reset();
  }
  if (backlog_.empty()) Parse(bytes);
  backlog_.Append(bytes);
  Advance();
}

void Session::Advance() {
  do {
    std::string_view unparsed = backlog_.view();
    Parse(unparsed);
    backlog_.Consume(backlog_.size() - unparsed.size());
  } while (pipeline_.Retire());
  backlog_.Shrink(0);
  pipeline_.Dispatch();
}

void Session::Parse(std::string_view& input) {
  while (AdvanceAlone() && !input.empty() && !connection_.hung_up && !pipeline_.full()) {
    const Parser::Event event = parser_.Parse(input);
    if (event == Parser::Event::kCommand) {
      Accept(parser_.args());
    } else if (event != Parser::Event::kNone) {
      Refuse(parser_.error());
      connection_.hung_up = event == Parser::Event::kBroken;
    }
  }
  if (!connection_.hung_up) return;
  input = {};
  input_ended_ = true;
}

void Session::Accept(Args& args) {
  Transaction& transaction = connection_.transaction;
  const absl::StatusOr<const Command*> found = FindCommand(args);
  if (!found.ok()) {
    if (!IsNamed(args[0], "EXEC")) return Refuse(MessageOf(found.status()));
    transaction = {};
    return Refuse(fmt::format("EXECABORT Transaction discarded because of: {}",
                              MessageOf(found.status()).substr(sizeof "ERR")));
  }

  const Command& command = **found;
  absl::Status status;
  if (transaction.open() && command.access != Access::kControl) {
    // A transaction must not overtake a redirected command either.
    const bool behind = command.keys.CountAmong(args.size()) > 0 && redirected_ == TokenOf(args[1]);
    status = behind ? Moved(*redirected_) : transaction.Queue(command, args);
    if (status.ok()) pipeline_.AddSimple("QUEUED");
  } else if (command.handler.parse != nullptr) {
    status = AcceptOperation(command, args);
  } else {
    alone_ = Alone{&command, std::move(args)};
  }
  if (!status.ok()) Refuse(MessageOf(status));
}

void Session::Refuse(std::string_view error) {
  connection_.transaction.Abort();
  pipeline_.AddError(error);
}

absl::Status Session::AcceptOperation(const Command& command, Args& args) {
  const size_t bytes = BytesHeldBy(args);
  auto operation = std::make_unique<v1::Operation>();
  absl::Status status = MakeOperation(command, args, connection_.reads_stale(), *operation);
  if (!status.ok()) return status;
  const Ring* ring = connection_.backend.ring();
  if (ring == nullptr) return NoCluster();

  const absl::StatusOr<RangeId> range = keyspace::CheckOneRange(*ring, *operation);
  // Only a leader runs a batch, so stale reads must go as themselves.
  if (!range.ok() ||
      (operation->has_batch() && connection_.reads_stale() && !IsWrite(*operation))) {
    alone_ = Alone{&command, std::move(args), std::move(operation)};
    return status;
  }
  if (connection_.port == Port::kCluster) status = Redirect(*operation, *range);
  if (status.ok()) pipeline_.Add(command, std::move(args), bytes, std::move(operation), *range);
  return status;
}

// Any node serves any key, but only MOVED makes a client ask for the map again. So it hears that
// once for each map. The rest of a pipeline must not overtake the command that will be sent anew.
absl::Status Session::Redirect(const v1::Operation& operation, RangeId range) {
  const SlotMapPtr& map = connection_.backend.slot_map();
  if (map == nullptr || map->IsOwn(range) || connection_.transaction.begun()) {
    return absl::OkStatus();
  }
  if (connection_.reads_stale() && !IsWrite(operation)) return absl::OkStatus();
  const Token token = TokenOf(KeyOf(operation));
  if (redirected_.has_value() ? token != *redirected_ : map == announced_) return absl::OkStatus();

  announced_ = map;
  redirected_ = token;
  return Moved(token);
}

absl::Status Session::Moved(Token token) {
  const SlotMap::Node& owner = announced_->OwnerOf(connection_.backend.ring()->RangeOf(token));
  return Error("MOVED {} {}:{}", Raw(token), owner.host, owner.port);
}

bool Session::AdvanceAlone() {
  if (!alone_.has_value()) return true;
  if (alone_->state == Alone::State::kWaiting && pipeline_.empty() && !pipeline_.output_full()) {
    StartAlone();
  }
  if (alone_->state != Alone::State::kAnswered) return false;
  alone_.reset();
  return true;
}

void Session::StartAlone() {
  const Command& command = *alone_->command;
  const Call call = {connection_, alone_->args, Reply(output_, connection_.client.protocol)};
  const auto conclude = [this, reply = call.reply](const absl::Status& status) {
    if (!status.ok()) reply.Error(status);
    alone_->state = Alone::State::kAnswered;
  };
  if (command.handler.run != nullptr) return conclude(command.handler.run(call));

  alone_->state = Alone::State::kRunning;
  const auto finish = [this, conclude](const absl::Status& status) {
    conclude(status);
    wake_();
  };
  if (command.handler.start != nullptr) return command.handler.start(call, finish);
  const auto execute = command.access == Access::kRead ? ExecuteRangeByRange : ExecuteAtomically;
  execute(connection_.backend, std::move(*alone_->operation),
          [&command, call, finish](const absl::StatusOr<v1::Result>& result) {
            if (result.ok()) AnswerOperation(command, call.args, *result, call.reply);
            finish(result.status());
          });
}

}  // namespace gyre::redis
