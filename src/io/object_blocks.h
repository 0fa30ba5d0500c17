#pragma once

#include <cstdint>
#include <span>

#include "io/objects.h"

namespace treering {

// Turns the short and overlapping reads of a text parser into few, long requests. The latest blocks
// of all objects share one small cache, and threads that want the same block wait for one download.
class ObjectBlocks {
 public:
  explicit ObjectBlocks(Object object) : object_(std::move(object)) {}
  ObjectBlocks(const ObjectBlocks&) = delete;
  ObjectBlocks& operator=(const ObjectBlocks&) = delete;
  ~ObjectBlocks();

  const Object& object() const { return object_; }

  // Fills `out`, unless the object ends first. Returns the bytes read.
  std::size_t read(std::uint64_t offset, std::span<char> out) const;

 private:
  Object object_;
};

}  // namespace treering
