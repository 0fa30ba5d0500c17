#include "train/checkpoints/checkpoint_folder.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "io/file.h"
#include "io/file_list.h"
#include "io/folder_lock.h"
#include "io/local_path.h"
#include "train/checkpoints/bucket_storage.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr double kLockSeconds = 3;  // for the workers of a job that was just stopped to exit
constexpr Seconds kLongestSave{60};

class FolderStorage final : public Storage {
 public:
  // The path is made absolute, since a program may change its directory while it trains.
  FolderStorage(const std::string& path, std::vector<std::string> data_paths)
      : name_(local_path(path)), data_paths_(std::move(data_paths)) {
    std::error_code error;
    folder_ = fs::absolute(name_, error);
  }

  void claim(std::uint64_t job) override {
    job_ = job;
    make_and_lock();
    check_apart(path_of("rounds-000000.checkpoint"), data_paths_);
    if (std::ranges::none_of(list(), &StoredFile::is_checkpoint))
      check_writable(path_of("trial.checkpoint"));
  }

  std::vector<StoredFile> list() override {
    std::vector<StoredFile> files;
    std::error_code error;
    for (fs::directory_iterator at(folder_, error); !error && at != fs::directory_iterator();
         at.increment(error)) {
      std::error_code not_a_file;
      const std::uint64_t size = at->file_size(not_a_file);
      if (!not_a_file) files.push_back({at->path().filename(), size});
    }
    if (error && error != std::errc::no_such_file_or_directory)
      refuse("cannot list the checkpoints in {}: {}", quote(name_), error.message());
    return files;
  }

  std::string read(const std::string& name) override {
    return read_file(folder_ / name, kMaxCheckpointFileBytes);
  }

  // Since the last write, the folder may have been removed, and even made again by another job.
  void write(const std::string& name, std::string_view bytes) override {
    make_and_lock();
    write_file(folder_ / name, bytes);
  }

  void remove(const std::string& name) override {
    std::error_code ignored;
    fs::remove(folder_ / name, ignored);
  }

  std::string name() const override { return name_; }
  std::string path_of(const std::string& name) const override { return fs::path(name_) / name; }

 private:
  void make_and_lock() {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (std::error_code ignored; !fs::is_directory(folder_, ignored))
      refuse("cannot make the folder {} for checkpoints: {}", quote(name_), error.message());
    lock_ = FolderLock::take(folder_, job_, kLockSeconds);
    if (lock_) return;
    refuse(
        "another run is keeping its checkpoints in {}\n  next: wait for it or stop it, or give "
        "another checkpoint folder",
        quote(name_));
  }

  std::string name_;
  std::vector<std::string> data_paths_;
  fs::path folder_;
  std::uint64_t job_ = 0;
  std::unique_ptr<FolderLock> lock_;
};

std::unique_ptr<Storage> storage_at(const std::string& path, std::vector<std::string> data_paths) {
  if (const auto url = ObjectUrl::parse(path)) return bucket_storage(*url, std::move(data_paths));
  return std::make_unique<FolderStorage>(path, std::move(data_paths));
}

}  // namespace

CheckpointFolder::CheckpointFolder(const std::string& path, Warn warn,
                                   std::vector<std::string> data_paths)
    : CheckpointStore(storage_at(path, std::move(data_paths)), kLongestSave, std::move(warn)) {}

}  // namespace treering
