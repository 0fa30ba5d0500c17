#include "collective/history.h"

#include <utility>

namespace treering {
namespace {

constexpr FrameHeader kLoad{.call = Call::kLoadCheckpoint};

std::uint64_t cost_of(std::uint64_t bytes) { return bytes + sizeof(LoggedCall); }

[[noreturn]] void strayed(const std::string& ours, const std::string& theirs) {
  fail(
      "a restarted worker made another call than the job had made\n  now: {}\n  before: {}\n"
      "  next: have each start of the program make the same calls, and load the checkpoint before "
      "its loop",
      ours, theirs);
}

std::vector<LoggedCall> calls_from(const std::vector<LoggedCall>& log, std::uint64_t first) {
  std::vector<LoggedCall> calls;
  for (std::size_t i = first; i < log.size(); ++i) {
    calls.push_back({log[i].call, log[i].fetch ? log[i].fetch() : log[i].result, {}, log[i].tasks});
  }
  return calls;
}

// `more` starts at call number `first`.
void extend(std::vector<LoggedCall>& log, std::uint64_t& bytes, std::vector<LoggedCall> more,
            std::uint64_t first) {
  for (LoggedCall& call : more) {
    if (first++ < log.size()) continue;
    bytes += cost_of(call.result.size());
    log.push_back(std::move(call));
  }
}

}  // namespace

const Bytes* History::recall(const FrameHeader& call) {
  if (next_ < current_log().size() && current_log()[next_].call == call) {
    check_not_stale();
    return &current_log()[next_++].result;
  }
  check_at_end(call);
  return nullptr;
}

bool History::has_room(std::uint64_t bytes) const {
  return !set_up_dropped_ && !log_dropped_ &&
         set_up_bytes_ + call_bytes_ + cost_of(bytes) <= log_limit_;
}

bool History::give_up_logging() {
  const bool news = !set_up_dropped_ && !log_dropped_;
  (in_set_up_ ? set_up_dropped_ : log_dropped_) = true;
  (in_set_up_ ? set_up_calls_ : calls_).clear();
  spare_.clear();
  next_ = 0;
  return news;
}

Bytes History::room_for(std::size_t bytes) {
  if (next_ < spare_.size() && spare_[next_].result.size() == bytes)
    return std::move(spare_[next_].result);
  spare_.clear();  // the sizes have changed, so the old buffers would only waste memory
  return Bytes(bytes);
}

void History::record(LoggedCall done) {
  // The spare buffers are kept only while each call reuses one.
  if (next_ >= spare_.size() || !spare_[next_].result.empty()) spare_.clear();
  (in_set_up_ ? set_up_bytes_ : call_bytes_) +=
      cost_of(done.fetch ? done.call.bytes : done.result.size());
  (in_set_up_ ? set_up_calls_ : calls_).push_back(std::move(done));
  ++next_;
}

const Checkpoint* History::load() {
  if (in_set_up_) {
    if (next_ < set_up_calls_.size()) strayed(describe(kLoad), describe(set_up_calls_[next_].call));
    go_to_checkpoint();
  }
  check_not_stale();
  return version_ == 0 ? nullptr : &checkpoint_;
}

bool History::recall_checkpoint() {
  if (in_set_up_ && version_ > 1) strayed("checkpoint", describe(kLoad));
  if (version_ == own_version_ + 1) {
    go_to_checkpoint();
    return true;
  }
  check_at_end({.call = Call::kCheckpoint});
  return false;
}

void History::commit() {
  move_to(version_ + 1, std::move(staged_.value()));
  go_to_checkpoint();
}

void History::go_to_checkpoint() {
  in_set_up_ = false;
  own_version_ = version_;
  next_ = 0;
}

void History::check_at_end(const FrameHeader& call) const {
  check_not_stale();
  if (next_ < current_log().size()) strayed(describe(call), describe(current_log()[next_].call));
  if (in_set_up_ && (version_ > 0 || !calls_.empty())) strayed(describe(call), describe(kLoad));
}

// Only a process that was cut off and replaced, and then got back in, can be this far behind.
void History::check_not_stale() const {
  if (in_set_up_ || own_version_ == version_) return;
  fail<WorkerError>("this worker is at checkpoint {}, but the job is at {}; start it again",
                    own_version_, version_);
}

void History::move_to(std::uint64_t version, Checkpoint checkpoint) {
  version_ = version;
  checkpoint_ = std::move(checkpoint);
  staged_.reset();
  spare_ = std::exchange(calls_, {});
  for (LoggedCall& call : spare_) call.fetch = nullptr;  // which frees its memory on the GPU
  call_bytes_ = 0;
  log_dropped_ = false;
}

Position History::position() const {
  return {version_,
          set_up_calls_.size(),
          calls_.size(),
          !checkpoint_.locals.empty(),
          staged_.has_value(),
          set_up_dropped_,
          log_dropped_};
}

Parcel History::pack(const RecoveryPlan& plan) const {
  return {plan.with_checkpoint ? checkpoint_.global : Bytes{},
          calls_from(set_up_calls_, plan.first_set_up_call), calls_from(calls_, plan.first_call)};
}

const Bytes& History::local_of(const RecoveryPlan& plan, std::size_t owner) const {
  return (version_ == plan.version ? checkpoint_ : staged_.value()).locals.at(distance_to(owner));
}

void History::adopt(const RecoveryPlan& plan, Parcel parcel, std::map<std::size_t, Bytes> locals) {
  if (staged_ && version_ + 1 == plan.version) {
    move_to(plan.version, std::move(*staged_));
  } else if (version_ != plan.version) {
    Checkpoint received{std::move(parcel.global)};
    for (std::size_t hops = 0; !locals.empty() && hops <= kReplicas && hops < size_; ++hops) {
      received.locals.push_back(std::move(locals.at((rank_ + size_ - hops) % size_)));
    }
    move_to(plan.version, std::move(received));
  }
  spare_.clear();
  extend(set_up_calls_, set_up_bytes_, std::move(parcel.set_up_calls), plan.first_set_up_call);
  extend(calls_, call_bytes_, std::move(parcel.calls), plan.first_call);
}

}  // namespace treering
