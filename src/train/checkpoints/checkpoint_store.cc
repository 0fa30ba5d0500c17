#include "train/checkpoints/checkpoint_store.h"

#include <condition_variable>
#include <mutex>

#include "base/start_thread.h"
#include "train/checkpoints/checkpoint_files.h"
#include "train/checkpoints/round_schema.h"

namespace treering {
namespace {

constexpr double kSecondsBetweenSaves = 3;
constexpr double kLeadersHeadStartSeconds = 0.5;

}  // namespace

struct CheckpointStore::Saver {
  // From the first appended round on, only the thread uses these two.
  std::unique_ptr<Storage> storage;
  CheckpointFiles files{*storage};
  Clock::duration patience;

  std::mutex mutex;  // guards all below, and is never held during a call of the storage
  std::condition_variable changed;
  std::vector<std::string> new_rounds;
  bool has_rounds = false;
  bool is_leader = false;
  bool closing = false;
  std::uint64_t flushes_asked = 0;
  std::uint64_t flushes_done = 0;
  std::optional<Clock::time_point> saving_since;
  std::string failure;  // not yet reported

  void run() {
    const auto is_urgent = [&] { return closing || flushes_asked > flushes_done; };
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return is_urgent() || (is_leader && !new_rounds.empty()); });
      if (closing) return;
      const std::uint64_t asked = flushes_asked;
      const Clock::time_point start = saving_since.emplace(Clock::now());
      std::vector<std::string> rounds = std::exchange(new_rounds, {});
      const bool leads = is_leader;
      lock.unlock();
      const std::string error = save(std::move(rounds), leads);
      lock.lock();
      if (!error.empty()) failure = error;
      saving_since.reset();
      flushes_done = asked;
      changed.notify_all();
      changed.wait_until(lock, start + to_duration(kSecondsBetweenSaves), is_urgent);
    }
  }

  // Returns what went wrong, if anything.
  std::string save(std::vector<std::string> rounds, bool leads) {
    try {
      for (std::string& round : rounds) files.add(std::move(round));
      // If the storage is shared, the leader is about to save the same rounds.
      if (!leads && !files.is_saved())
        std::this_thread::sleep_for(Seconds(kLeadersHeadStartSeconds));
      files.save();
      return "";
    } catch (const std::exception& error) {
      return describe(error).message;
    }
  }

  // Returns false if a save hangs before `is_done` holds.
  bool wait(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_done) {
    changed.notify_all();
    while (!is_done()) {
      if (saving_since && Clock::now() >= *saving_since + patience) return false;
      changed.wait_until(lock, saving_since.value_or(Clock::now()) + patience);
    }
    return true;
  }
};

CheckpointStore::CheckpointStore(std::unique_ptr<Storage> storage, Seconds patience, Warn warn)
    : warn_(std::move(warn)),
      saver_(new Saver{.storage = std::move(storage), .patience = to_duration(patience.count())}),
      thread_(start_thread("save checkpoints", [saver = saver_] { saver->run(); })) {}

CheckpointStore::~CheckpointStore() {
  std::unique_lock lock(saver_->mutex);
  saver_->closing = true;
  const bool hangs = !saver_->wait(lock, [&] { return !saver_->saving_since; });
  lock.unlock();
  hangs ? thread_.detach() : thread_.join();
}

std::string CheckpointStore::name() const { return saver_->storage->name(); }

// A job that regroups after a fault claims again, and must not wait for the storage then.
void CheckpointStore::claim(std::uint64_t job) {
  if (appended_ == 0) saver_->storage->claim(job);
}

std::optional<SavedRun> CheckpointStore::load(const std::vector<Setting>& identity) {
  if (appended_ > 0) return std::nullopt;  // the caller holds them
  return saver_->files.load(identity, warn_);
}

void CheckpointStore::append(const RunHeader& header, std::span<const RoundRecord> rounds,
                             bool is_leader) {
  std::vector<std::string> encoded;
  for (; appended_ < rounds.size(); ++appended_)
    encoded.push_back(encode_round(header, rounds, appended_));
  std::unique_lock lock(saver_->mutex);
  // While rounds are waiting, the leader's thread is saving or pausing, and need not be woken.
  const bool wake = is_leader && (saver_->new_rounds.empty() || !saver_->is_leader);
  std::ranges::move(encoded, std::back_inserter(saver_->new_rounds));
  saver_->has_rounds = appended_ > 0;
  saver_->is_leader = is_leader;
  lock.unlock();
  if (wake) saver_->changed.notify_all();
  report_failure();
}

void CheckpointStore::flush() {
  std::unique_lock lock(saver_->mutex);
  if (!saver_->has_rounds) return;
  const std::uint64_t turn = ++saver_->flushes_asked;
  if (!saver_->wait(lock, [&] { return saver_->flushes_done >= turn; })) {
    saver_->failure = fmt::format("a checkpoint has not been written to {} after {:.0f} s", name(),
                                  Seconds(saver_->patience).count());
  }
  lock.unlock();
  report_failure();
}

// The thread never calls `warn_` itself, since it may outlive what that refers to.
void CheckpointStore::report_failure() {
  std::unique_lock lock(saver_->mutex);
  const std::string failure = std::exchange(saver_->failure, {});
  lock.unlock();
  if (failure.empty()) return;
  warn_(
      "checkpoint",
      fmt::format("warning: {}; earlier checkpoints stay, and later ones will be tried", failure));
}

}  // namespace treering
