#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

inline constexpr std::uint64_t kMaxCheckpointFileBytes = std::uint64_t{1} << 36;

struct StoredFile {
  std::string name;
  std::uint64_t size = 0;

  bool is_checkpoint() const { return name.ends_with(".checkpoint"); }
};

// A place for the files of one checkpoint. It asks no more than a bucket offers: files are written
// whole, and are never renamed or appended to. One thread uses it at a time.
class Storage {
 public:
  virtual ~Storage() = default;

  // As `RoundStore::claim`. It comes before the first `write`.
  virtual void claim(std::uint64_t job) = 0;

  virtual std::vector<StoredFile> list() = 0;
  virtual std::string read(const std::string& name) = 0;
  // Returns when the file would survive a crash. Fails if another job has the place.
  virtual void write(const std::string& name, std::string_view bytes) = 0;
  // A file that cannot be removed is left.
  virtual void remove(const std::string& name) = 0;

  // For messages: the place as the user named it, and one of its files.
  virtual std::string name() const = 0;
  virtual std::string path_of(const std::string& name) const = 0;
};

}  // namespace treering
