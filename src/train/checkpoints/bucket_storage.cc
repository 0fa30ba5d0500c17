#include "train/checkpoints/bucket_storage.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "io/file.h"
#include "io/file_list.h"
#include "io/objects.h"

namespace treering {
namespace {

// Before its first write, a job leaves an empty object called _job-NUMBER-ID, whose number is one
// more than the last. The last of these names in order is the owner's.
constexpr std::string_view kMarkerStart = "_job-";
constexpr std::size_t kNumberDigits = 10;
constexpr std::size_t kMostMarkers = 8;

std::vector<std::string> markers_in(const std::vector<StoredFile>& files) {
  std::vector<std::string> markers;
  for (const StoredFile& file : files) {
    if (file.name.starts_with(kMarkerStart)) markers.push_back(file.name);
  }
  std::ranges::sort(markers);
  return markers;
}

std::string owner_in(const std::vector<std::string>& markers) {
  return markers.empty() ? "" : markers.back();
}

class BucketStorage final : public Storage {
 public:
  BucketStorage(ObjectUrl folder, std::vector<std::string> data_paths)
      : folder_(std::move(folder)), data_paths_(std::move(data_paths)) {}

  // It does not take the folder yet, since a job may still be refused for its settings.
  void claim(std::uint64_t job) override {
    marker_end_ = fmt::format("-{:016x}", job);
    check_apart(path_of("rounds-000000.checkpoint"), data_paths_);
    const std::vector<StoredFile> files = list();
    if (std::ranges::none_of(files, &StoredFile::is_checkpoint))
      check_writable(path_of("trial.checkpoint"));
    former_owner_ = owner_in(markers_in(files));
  }

  std::vector<StoredFile> list() override {
    const std::size_t start = (folder_ / "").key.size();
    std::vector<StoredFile> files;
    for (const StoreEntry& entry : list_folder(folder_, false)) {
      if (entry.kind == StoreEntry::Kind::kObject &&
          entry.key.find('/', start) == std::string::npos)
        files.push_back({entry.key.substr(start), entry.size});
    }
    return files;
  }

  std::string read(const std::string& name) override {
    return read_file(path_of(name), kMaxCheckpointFileBytes);
  }

  void write(const std::string& name, std::string_view bytes) override {
    take_folder();
    write_file(path_of(name), bytes);
  }

  void remove(const std::string& name) override {
    try {
      remove_object(folder_ / name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the object is left.
    }
  }

  std::string name() const override { return folder_.text(); }
  std::string path_of(const std::string& name) const override { return (folder_ / name).text(); }

 private:
  void take_folder() {
    const std::vector<std::string> markers = markers_in(list());
    const std::string owner = owner_in(markers);
    const auto is_own = [&](const std::string& marker) { return marker.ends_with(marker_end_); };
    if (is_own(owner)) return;
    if (!owner.empty() && (owner != former_owner_ || std::ranges::any_of(markers, is_own))) {
      refuse("another run has taken over the checkpoints in {}, so this one saves none", name());
    }
    const std::string number =
        owner.empty() ? "" : owner.substr(kMarkerStart.size(), kNumberDigits);
    write_file(path_of(fmt::format("{}{:0{}}{}", kMarkerStart,
                                   parse_as<std::uint64_t>(number).value_or(0) + 1, kNumberDigits,
                                   marker_end_)),
               "");
    for (std::size_t i = 0; i + kMostMarkers <= markers.size(); ++i) remove(markers[i]);
  }

  ObjectUrl folder_;
  std::vector<std::string> data_paths_;
  std::string marker_end_;    // of this job's marker
  std::string former_owner_;  // the last marker when this job started
};

}  // namespace

std::unique_ptr<Storage> bucket_storage(ObjectUrl folder, std::vector<std::string> data_paths) {
  return std::make_unique<BucketStorage>(std::move(folder), std::move(data_paths));
}

}  // namespace treering
