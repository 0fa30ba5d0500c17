#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "formats/arrow/field_binding.h"

namespace treering {

// A Parquet or Arrow IPC file whose footer has been read, and the roles of its fields.
struct BoundFile {
  BoundFile(const DataFile& stored, const FileSet& source, const Roles& roles, Match match)
      : file(stored, source.dialect.value().container.value()),
        binding(bind_fields(file, source, roles, match)) {}

  ColumnarFile file;
  FieldBinding binding;
};

// Opens a set's files on demand. A footer may take a megabyte and a set may have a million files,
// so only the last few stay open, and a small outline of the others. Threads may share it.
class BoundFiles {
 public:
  struct Outline {
    std::vector<std::uint64_t> starts = {0};  // the first row of each group, and then the end
    std::uint64_t decoder_bytes = 0;          // for the group that takes the most

    // `row` must be below the end.
    std::size_t group_of(std::uint64_t row) const;
  };

  BoundFiles(FileSet source, Roles roles, Match match);

  // Refuses a file whose row groups have changed since it was first opened.
  std::shared_ptr<const BoundFile> open(std::size_t file);

  // An empty file has no groups.
  const Outline& outline(std::size_t file);

 private:
  struct Entry {
    std::mutex mutex;
    std::weak_ptr<const BoundFile> opened;
    std::optional<Outline> outline;
  };

  FileSet source_;
  Roles roles_;
  Match match_;
  std::deque<Entry> entries_;  // by file
  std::mutex mutex_;           // guards `recent_`
  std::deque<std::shared_ptr<const BoundFile>> recent_;
};

}  // namespace treering
