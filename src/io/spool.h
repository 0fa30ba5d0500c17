#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace treering {

// Keeps pieces of one text on the scratch disk, as far as that has room to spare. All spools of a
// process share one file that has no name, since there may be more of them than descriptors.
class Spool {
 public:
  explicit Spool(std::string folder) : folder_(std::move(folder)) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  const std::string& folder() const { return folder_; }

  // Returns whether the piece that starts at `offset` is now kept. Pieces are equal or disjoint.
  bool keep(std::uint64_t offset, std::string_view piece);

  // Kept bytes that lie in a row. They can be read while other pieces are added.
  struct Extent {
    int fd = -1;
    std::uint64_t place = 0;  // in the file
    std::size_t size = 0;
  };
  // Those from `offset` on. There are none if that byte is not kept.
  Extent find(std::uint64_t offset) const;

 private:
  class File;

  std::string folder_;
  std::shared_ptr<File> file_;
  std::map<std::uint64_t, Extent> extents_;  // by their offset in the text
};

}  // namespace treering
