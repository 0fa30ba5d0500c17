#include "train/checkpoints/checkpoint_folder.h"

#include <algorithm>
#include <filesystem>

#include "base/start_thread.h"
#include "base/text.h"
#include "io/file.h"
#include "io/folder_lock.h"
#include "learn/params/params.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "round-";
constexpr std::string_view kSuffix = ".checkpoint";
constexpr double kPauseSeconds = 3;
constexpr double kLeadersStartSeconds = 0.5;
constexpr double kLockSeconds = 3;  // for the workers of a job that was just stopped to exit
constexpr std::size_t kFilesKept = 2;
constexpr std::uint64_t kMaxFileBytes = std::uint64_t{1} << 36;

// By name, since a later release may know more parameters.
void require_identity(const std::vector<Setting>& saved, const std::vector<Setting>& ours,
                      const std::string& file) {
  for (const Setting& theirs : saved) {
    const auto own = std::ranges::find(ours, theirs.name, &Setting::name);
    if (own != ours.end() && own->value == theirs.value) continue;
    refuse(
        "{} is from another run: it has {}={}, but this one has {}\n  next: give the same data and "
        "parameters, or another checkpoint folder",
        file, theirs.name, theirs.value, own == ours.end() ? "none" : own->name + "=" + own->value);
  }
  if (std::ranges::count(ours, kStartModelSetting, &Setting::name) >
      std::ranges::count(saved, kStartModelSetting, &Setting::name)) {
    refuse(
        "{} is from another run: that had no model to start from\n  next: leave the model out, or "
        "give another checkpoint folder",
        file);
  }
  // The release that saved it did not know these, and so trained as their defaults do.
  for (const Setting& standard : Params{}.shared_settings()) {
    const auto own = std::ranges::find(ours, standard.name, &Setting::name);
    if (own == ours.end() || own->value == standard.value ||
        std::ranges::count(saved, standard.name, &Setting::name) > 0)
      continue;
    refuse(
        "{} is from a run without {}={}\n  next: leave that out, or give another checkpoint folder",
        file, own->name, own->value);
  }
}

}  // namespace

CheckpointFolder::CheckpointFolder(std::string path, Warn warn)
    : path_(std::move(path)), warn_(std::move(warn)) {
  thread_ = start_thread("save checkpoints", [this] { save_regularly(); });
}

CheckpointFolder::~CheckpointFolder() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::string CheckpointFolder::file_in(const std::string& folder, std::uint64_t rounds) {
  return fs::path(folder) / fmt::format("{}{:06}{}", kPrefix, rounds, kSuffix);
}

void CheckpointFolder::make_folder() const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (std::error_code ignored; !fs::is_directory(path_, ignored)) {
    refuse("cannot make the folder {} for checkpoints: {}", quote(path_), error.message());
  }
}

void CheckpointFolder::claim(std::uint64_t job) {
  make_folder();
  if (!lock_) {
    std::optional<Descriptor> lock = lock_folder(path_, job, kLockSeconds);
    const bool in_use = !lock;
    lock_ = std::move(lock).value_or(Descriptor());
    if (in_use) {
      refuse(
          "another run is keeping its checkpoints in {}\n  next: wait for it or stop it, or give "
          "another checkpoint folder",
          quote(path_));
    }
  }
  if (rounds_on_disk().empty()) check_writable(file_for(0));
}

std::vector<std::uint64_t> CheckpointFolder::rounds_on_disk() const {
  std::vector<std::uint64_t> found;
  std::error_code error;
  for (fs::directory_iterator at(path_, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    const std::string stem = at->path().stem();
    if (at->path().extension() != kSuffix || !stem.starts_with(kPrefix)) continue;
    const auto rounds = parse_as<std::uint64_t>(stem.substr(kPrefix.size()));
    if (rounds && at->path() == file_for(*rounds)) found.push_back(*rounds);
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

std::optional<SavedRun> CheckpointFolder::load(const std::vector<Setting>& identity) {
  for (const std::uint64_t rounds : rounds_on_disk()) {
    const std::string file = file_for(rounds);
    std::error_code ignored;
    std::string text;
    try {
      text = read_file(file, kMaxFileBytes);
    } catch (const InputError&) {
      if (fs::exists(file, ignored)) throw;
      continue;  // another worker has found it torn
    }
    if (std::optional<SavedRun> saved = parse_checkpoint(text, file)) {
      require_identity(saved->header.identity, identity, file);
      // A name that claims more would keep later checkpoints from being saved.
      if (saved->records.size() != rounds)
        refuse_checkpoint(file, "it holds " + count_of(saved->records.size(), "round"));
      return saved;
    }
    // Under its own name, it would keep checkpoints of fewer rounds from being saved.
    std::error_code not_renamed;
    fs::rename(file, file + ".torn", not_renamed);
    if (not_renamed) fs::remove(file, ignored);
    warn_(file, fmt::format("warning: {} is torn, and is set aside", file));
  }
  return std::nullopt;
}

void CheckpointFolder::append(const RunHeader& header, std::span<const RoundRecord> rounds,
                              bool is_leader) {
  const std::scoped_lock lock(mutex_);
  if (!encoder_) encoder_.emplace(header.identity, header.plan);
  for (const RoundRecord& record : rounds.subspan(encoder_->rounds())) encoder_->add(record);
  leads_ = is_leader;
  if (is_leader) changed_.notify_one();
}

void CheckpointFolder::save_regularly() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || (leads_ && encoder_.value().rounds() > tried_); });
    if (closing_) return;
    const Clock::time_point next = Clock::now() + to_duration(kPauseSeconds);
    lock.unlock();
    save();
    lock.lock();
    changed_.wait_until(lock, next, [&] { return closing_; });
  }
}

void CheckpointFolder::flush() {
  std::unique_lock lock(mutex_);
  const std::uint64_t rounds = encoder_ ? encoder_->rounds() : 0;
  const bool leads = leads_;
  lock.unlock();
  // With a shared folder, the leader usually makes this worker's copy needless.
  if (const auto saved = rounds_on_disk(); !leads && rounds > (saved.empty() ? 0 : saved[0])) {
    std::this_thread::sleep_for(Seconds(kLeadersStartSeconds));
  }
  save();
}

void CheckpointFolder::save() {
  const std::scoped_lock one_at_a_time(saving_);
  const std::vector<std::uint64_t> older = rounds_on_disk();
  std::unique_lock lock(mutex_);
  const std::uint64_t rounds = tried_ = encoder_ ? encoder_->rounds() : 0;
  if (rounds <= (older.empty() ? 0 : older[0])) return;
  try {
    const std::string text = encoder_.value().file();
    lock.unlock();
    make_folder();  // it may have been removed since the start
    write_file(file_for(rounds), text);
  } catch (const std::exception& error) {
    return warn_("checkpoint", fmt::format("warning: {}; earlier checkpoints stay, and later ones "
                                           "will be tried",
                                           describe(error).message));
  }
  std::error_code ignored;
  for (std::size_t i = kFilesKept - 1; i < older.size(); ++i)
    fs::remove(file_for(older[i]), ignored);
}

}  // namespace treering
