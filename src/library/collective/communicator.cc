#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "cluster/find_job.h"
#include "collective/job.h"
#include "collective/replay.h"
#include "treering/collective.h"
#include "treering/memory_stream.h"

namespace treering {
namespace {

std::string serialise(const dmlc::Serializable* object) {
  std::string bytes;
  StringStream stream(&bytes);
  if (object != nullptr) object->Save(&stream);
  return bytes;
}

void restore(dmlc::Serializable* object, const Bytes& bytes) {
  BufferStream stream(const_cast<std::byte*>(bytes.data()), bytes.size());  // it is only read
  if (object != nullptr) object->Load(&stream);
}

void check_not_empty(const Reducer& reducer) {
  if (reducer.apply == nullptr || reducer.element_size == 0) {
    fail("allreduce was given an empty reducer");
  }
}

void copy_unless_same(std::span<const std::byte> from, std::span<std::byte> to) {
  if (from.data() != to.data()) std::ranges::copy(from, to.begin());
}

}  // namespace

class Communicator::State final : public Job {
 public:
  explicit State(const std::optional<JobConfig>& job)
      : distributed(job.has_value()), attempt(job ? job->attempt : 0), session_(job) {
    guard([&] { replay_.emplace(session_, job ? job->log_limit : 0); });
  }

  Session& session() override { return session_; }
  Seat seat() const override { return replay_.value().seat(); }
  Replay& replay() { return replay_.value(); }

  // Peers wait for this rank's next call, so one that fails must end the job for them too.
  template <class Action>
  void guard(const Action& call) {
    check_outside_work();
    if (failure_) failure_->raise();
    busy_ = true;
    try {
      if (finalized || left_) treering::fail("a collective was called after finalize");
      call();
    } catch (const std::exception& error) {
      busy_ = false;
      end_after(error);
      throw;
    } catch (...) {
      busy_ = false;
      end({kExitFailed, "the program threw something that is no std::exception"});
      throw;
    }
    busy_ = false;
  }

  Bytes call(Call what, const std::function<Bytes(Group&)>& work) override {
    Bytes result;
    guard([&] { result = replay().call(what, work); });
    return result;
  }

  void allreduce(const std::byte* input, std::span<std::byte> data, const Reducer& reducer,
                 const Prepare& prepare) override {
    guard([&] {
      check_not_empty(reducer);
      replay().allreduce(input, data, reducer, prepare);
    });
  }

  void allreduce_on_gpus(std::size_t bytes, const Reducer& reducer, GpuCall& call) override {
    guard([&] {
      check_not_empty(reducer);
      replay().allreduce_on_gpus(bytes, reducer, call);
    });
  }

  void print_once(const std::string& line, std::uint64_t round) override {
    replay().print_once(line, round);
  }

  void check_outside_work() const override {
    if (!busy_) return;
    treering::fail(
        "a collective was called inside another: from a callback, objective, metric or "
        "preparation, which a restarted worker runs at other times than its peers\n  next: call it "
        "before or after; a custom metric already gets all workers' rows");
  }

  std::optional<std::string> end(const Failure& failure) override {
    if (!failure_) {
      failure_ = failure;
      announce(failure);
    }
    return shown_;
  }

  void leave() override {
    check_outside_work();
    session_.leave();
    left_ = true;
  }

  bool has_left() const override { return left_; }

  void describe_with(Describe describe) override { describe_ = std::move(describe); }

  int fail(const std::exception& error) {
    end_after(error);
    const Failure& failure = failure_.value();
    if (!std::exchange(shown_, failure.message)) log_error(failure.message);
    // The caller may exit at once, and the others must first hear of it from a tracker in here.
    if (!busy_) leave();
    return failure.status;
  }

  const pid_t process = ::getpid();
  const bool distributed;
  const std::uint32_t attempt;
  bool finalized = false;

 private:
  void end_after(const std::exception& error) {
    if (failure_) return;
    failure_ = describe(error);
    if (dynamic_cast<const WorkerError*>(&error) != nullptr) return;
    if (const auto failure = describe_ ? describe_(error) : failure_) announce(*failure);
  }

  void announce(const Failure& failure) {
    if (!finalized && session_.fail_job(failure)) shown_ = failure.message;
  }

  Session session_;
  std::optional<Replay> replay_;
  Describe describe_;
  bool busy_ = false;
  bool left_ = false;
  std::optional<Failure> failure_;
  std::optional<std::string> shown_;
};

Communicator::Communicator() : state_(std::make_unique<State>(find_job())) {}
Communicator::Communicator(Alone /*tag*/) : state_(std::make_unique<State>(std::nullopt)) {}
Communicator::Communicator(const JobConfig& job) : state_(std::make_unique<State>(job)) {}
Communicator::Communicator(Communicator&&) noexcept = default;

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  Communicator old(std::move(other));  // so that the destructor sees to our state
  std::swap(state_, old.state_);
  return *this;
}

Communicator::~Communicator() {
  // A forked child has the state, but not the thread that would have to be stopped.
  if (state_ && state_->process != ::getpid()) [[maybe_unused]]
    const State* const left_alone = state_.release();
}

Job& Communicator::job() { return *state_; }

std::size_t Communicator::rank() const { return state_->seat().rank; }
std::size_t Communicator::size() const { return state_->seat().size; }
bool Communicator::distributed() const { return state_->distributed; }
std::uint32_t Communicator::attempt() const { return state_->attempt; }
std::uint64_t Communicator::version() const { return state_->replay().version(); }

void Communicator::check_type(const Reducer& reducer, Kind kind, std::size_t size) {
  if (reducer.kind == kind && reducer.element_size == size) return;
  state_->guard(
      [] { treering::fail("allreduce was given a reducer for another type than its values"); });
}

void Communicator::allreduce_bytes(std::span<std::byte> data, const Reducer& reducer,
                                   const Prepare& prepare) {
  state_->allreduce(data.data(), data, reducer, prepare);
}

void Communicator::broadcast_bytes(std::span<std::byte> data, std::size_t root) {
  state_->guard([&] {
    state_->replay().call({.bytes = data.size(), .detail = root, .call = Call::kBroadcast}, data,
                          {}, [&](Group& group, std::span<std::byte> own) {
                            if (rank() == root) copy_unless_same(data, own);
                            group.broadcast(own, root);
                          });
  });
}

void Communicator::allgather_bytes(std::span<std::byte> data) {
  state_->guard([&] {
    if (data.size() % size() != 0) {
      treering::fail("allgather cannot cut {} bytes into {} equal parts", data.size(), size());
    }
    std::vector<std::size_t> edges(size() + 1);
    for (std::size_t i = 0; i < edges.size(); ++i) edges[i] = data.size() / size() * i;
    state_->replay().call({.bytes = data.size(), .call = Call::kAllgather}, data, {},
                          [&](Group& group, std::span<std::byte> own) {
                            const std::size_t part = edges[1];
                            copy_unless_same(data.subspan(edges[rank()], part),
                                             own.subspan(edges[rank()], part));
                            group.allgather(own, edges);
                          });
  });
}

void Communicator::barrier() {
  state_->guard([&] {
    state_->replay().call({.call = Call::kBarrier}, {}, {},
                          [](Group& group, std::span<std::byte> /*none*/) { group.barrier(); });
  });
}

std::uint64_t Communicator::load_checkpoint(dmlc::Serializable* global, dmlc::Serializable* local) {
  state_->guard([&] {
    const Checkpoint* const last = state_->replay().load();
    if (last == nullptr) return;
    if (local != nullptr && last->locals.empty()) {
      treering::fail("local state was asked for, but the checkpoint was taken without any");
    }
    restore(global, last->global);
    if (local != nullptr) restore(local, last->locals[0]);
  });
  return version();
}

void Communicator::checkpoint(const dmlc::Serializable* global, const dmlc::Serializable* local) {
  state_->guard([&] {
    const std::string shared = serialise(global);
    const std::string own = serialise(local);
    state_->replay().checkpoint(
        std::as_bytes(std::span(shared)),
        local == nullptr ? std::nullopt : std::optional(std::as_bytes(std::span(own))));
  });
}

void Communicator::print(const std::string& text) { state_->session().print(text); }

void Communicator::finalize() {
  state_->guard([&] { state_->replay().finalize(); });
  state_->finalized = true;
}

int Communicator::fail(const std::exception& error) noexcept {
  try {
    return state_->fail(error);
  } catch (...) {
    return kExitFailed;
  }
}

int run_worker(const std::function<void(Communicator&)>& work) noexcept {
  std::optional<Communicator> job;
  try {
    work(job.emplace());
    job->finalize();
    return 0;
  } catch (const std::exception& error) {
    if (job) return job->fail(error);
    const Failure failure = describe(error);
    log_error(failure.message);
    return failure.status;
  }
}

}  // namespace treering
