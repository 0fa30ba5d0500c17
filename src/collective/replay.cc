#include "collective/replay.h"

#include <algorithm>

#include "base/text.h"

namespace treering {
namespace {

// A line's number is its place in the program, so numbers rise and leave gaps.
constexpr unsigned kStageBits = 22;
constexpr unsigned kCallBits = 20;
constexpr unsigned kLineBits = 21;
constexpr std::uint64_t kLinesInRound = 4;

FrameHeader allreduce_header(std::size_t bytes, const Reducer& reducer) {
  return {.bytes = bytes,
          .element_size = reducer.element_size,
          .call = Call::kAllreduce,
          .op = reducer.op,
          .kind = reducer.kind};
}

}  // namespace

// The result refers to `work`, so that it is small enough to need no allocation.
template <class Work>
Session::Work Replay::recovering(const Work& work) {
  return [this, &work](Group& group) {
    try {
      if (recovered_ != group.generation()) recover(group);
      work(group);
    } catch (const GroupBroken& broken) {
      if (group.size() == 1 || history_.value().may_recover()) throw;
      session_.give_up(fmt::format("{}, and {}", broken.what(), kNoLog));
    }
  };
}

Replay::Replay(Session& session, std::uint64_t log_limit)
    : session_(session), log_limit_(log_limit) {
  session_.attempt(recovering([](Group& /*group*/) {}));
  started_ = true;
}

void Replay::recover(Group& group) {
  const std::size_t rank = group.rank();
  if (!history_) {
    // The log serves a restarted worker, and a survivor that missed the end of the last call.
    if (!group.may_shrink() && (group.size() == 1 || !session_.restarts_allowed())) log_limit_ = 0;
    history_.emplace(rank, group.size(), log_limit_);
  }
  // A program that has yet to start takes the workers as they are now.
  if (!started_) roster_.emplace(session_, group);
  recovered_.reset();
  History& history = *history_;
  if (group.size() > 1) {
    const RecoveryPlan plan = plan_recovery(group.allgather_values(history.position()));
    if (!plan.failure.empty()) throw Error(plan.failure);
    Parcel parcel = rank == plan.source ? history.pack(plan) : Parcel{};
    if (plan.needs_parcel) group.broadcast_value(parcel, plan.source);
    std::map<std::size_t, Bytes> locals;
    for (const auto& [owner, holder] : plan.local_sources) {
      Bytes local = rank == holder ? history.local_of(plan, owner) : Bytes{};
      group.broadcast_bytes(local, holder);
      if (history.keeps_local_of(owner)) locals[owner] = std::move(local);
    }
    history.adopt(plan, std::move(parcel), std::move(locals));
  }
  roster_.value().require_present(history.set_up_calls());
  recovered_ = group.generation();
  // A new process does not know where the job is, and a training will name its round.
  session_.resumed(group.established() && !is_training_ ? position() : "");
}

std::string Replay::position() const {
  const Position at = history_.value().position();
  return fmt::format("checkpoint {} and {}", at.version,
                     count_of(at.version > 0 ? at.calls : at.set_up_calls + at.calls, "call"));
}

void Replay::call(const FrameHeader& header, std::span<std::byte> data,
                  const std::function<void()>& prepare, const Collective& collective) {
  History& history = history_.value();
  const auto take = [&](const Bytes& logged) { std::ranges::copy(logged, data.begin()); };
  begin_call(header.call);
  if (const Bytes* const logged = recall(header)) return take(*logged);
  if (prepare) prepare();
  session_.attempt(recovering([&](Group& group) {
    if (const Bytes* const logged = recall(header)) return take(*logged);
    std::vector<std::uint32_t> tasks = roster_.value().attempt(group);
    if (!history.has_room(data.size())) {
      stop_logging();
      return collective(group, data);
    }
    // The input is left unchanged, in case the call must be repeated.
    Bytes result = history.room_for(data.size());
    collective(group, result);
    std::ranges::copy(result, data.begin());
    history.record({header, std::move(result), {}, std::move(tasks)});
    session_.note_progress();
  }));
}

void Replay::allreduce(const std::byte* input, std::span<std::byte> data, const Reducer& reducer,
                       const std::function<void()>& prepare) {
  call(allreduce_header(data.size(), reducer), data, prepare,
       [&](Group& group, std::span<std::byte> own) { group.allreduce(input, own, reducer); });
}

// The header is that of an allreduce on the host, so each can be replayed as the other.
void Replay::allreduce_on_gpus(std::size_t bytes, const Reducer& reducer, GpuCall& call) {
  History& history = history_.value();
  const FrameHeader header = allreduce_header(bytes, reducer);
  begin_call(header.call);
  if (const Bytes* const logged = recall(header)) return call.replay(*logged);
  session_.attempt(recovering([&](Group& group) {
    if (const Bytes* const logged = recall(header)) return call.replay(*logged);
    std::vector<std::uint32_t> tasks = roster_.value().attempt(group);
    if (!history.has_room(bytes)) {
      stop_logging();
      call.run(group, 0);
      return;
    }
    GpuCall::Result result = call.run(group, log_limit_);
    history.record({header, std::move(result.bytes), std::move(result.fetch), std::move(tasks)});
    session_.note_progress();
  }));
}

Bytes Replay::call(Call what, const std::function<Bytes(Group&)>& work) {
  History& history = history_.value();
  const FrameHeader header{.call = what};
  begin_call(what);
  if (const Bytes* const logged = recall(header)) return *logged;
  Bytes result;
  is_training_ = what == Call::kTrain;
  session_.enter_call(place_.stage, place_.calls);
  session_.attempt(recovering([&](Group& group) {
    if (const Bytes* const logged = recall(header)) {
      result = *logged;
      return session_.resumed(position());
    }
    std::vector<std::uint32_t> tasks = roster_.value().attempt(group);
    if (what >= Call::kTrain)
      group.barrier(what);  // so that a rank in another call is told of this
    result = work(group);
    if (!history.has_room(result.size())) return stop_logging();
    history.record({header, result, {}, std::move(tasks)});
    session_.note_progress();
  }));
  if (std::exchange(is_training_, false)) session_.note_rounds(message::Milestone::kAllRounds);
  return result;
}

void Replay::print_once(const std::string& line, std::uint64_t round) {
  place_.lines = std::max(place_.lines, round * kLinesInRound);
  const auto [stage, calls, lines] = place_;
  ++place_.lines;
  // A line that has no number may be shown twice, but is not lost.
  if ((stage >> kStageBits | calls >> kCallBits | lines >> kLineBits) != 0) {
    return session_.print(line + "\n");
  }
  const std::uint64_t number = (stage << kCallBits | calls) << kLineBits | lines;
  if (number < session_.next_line()) return;
  session_.print_line(number, line);
  session_.flush();  // after the next checkpoint, no worker would print it again
}

const Bytes* Replay::recall(const FrameHeader& header) {
  History& history = history_.value();
  const Bytes* const result = history.recall(header);
  if (result != nullptr) roster_.value().replay(history.recalled());
  return result;
}

void Replay::begin_call(Call call) {
  roster_.value().begin(call);
  place_ = {place_.stage, place_.calls + 1};
}

void Replay::count_checkpoint() {
  if (place_.stage != version() + 1) place_ = {version() + 1};
  session_.activity().set_place("checkpoint", version());
}

const Checkpoint* Replay::load() {
  roster_.value().begin(Call::kLoadCheckpoint);
  const Checkpoint* const last = history_.value().load();
  count_checkpoint();
  return last;
}

void Replay::stop_logging() {
  History& history = history_.value();
  if (!history.give_up_logging() || log_limit_ == 0) return;
  session_.notice(
      "log",
      fmt::format("warning: the results of the calls {} exceed {} (TREERING_LOG_LIMIT), so {} "
                  "will end the job",
                  history.in_set_up() ? "before the checkpoint is loaded" : "since a checkpoint",
                  count_of(log_limit_, "byte"),
                  history.in_set_up() ? "any fault" : "a fault before the next one"));
}

void Replay::checkpoint(std::span<const std::byte> global,
                        std::optional<std::span<const std::byte>> local) {
  History& history = history_.value();
  roster_.value().begin(Call::kCheckpoint);
  if (history.recall_checkpoint()) return count_checkpoint();
  session_.attempt(recovering([&](Group& group) {
    if (history.recall_checkpoint()) return;
    Checkpoint next{{global.begin(), global.end()}};
    if (local) {
      next.locals = group.pass_on(*local, kReplicas);
      next.locals.emplace(next.locals.begin(), local->begin(), local->end());
    }
    history.stage(std::move(next));
    group.barrier(Call::kCheckpoint);
    history.commit();
    session_.note_progress();
  }));
  count_checkpoint();
  session_.note_checkpoint(place_.stage);
}

void Replay::finalize() {
  roster_.value().begin(Call::kFinalize);
  session_.run(recovering([this](Group& group) {
    history_.value().check_at_end({.call = Call::kFinalize});
    roster_.value().attempt(group);
  }));
}

}  // namespace treering
