#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "binning/bin_layout.h"
#include "cpu/page_file.h"
#include "dataset/dataset.h"
#include "model/model.h"

namespace treering {

// A validation set as bins. It is used for sets whose raw values would have to be read from a file
// or converted for each tree. A number becomes the count of its column's cuts that are not above
// it. Every threshold of a new tree is a cut, so each row reaches exactly the same leaf.
//
// Each block of rows is stored column by column, with one byte for each value. A column has a
// second byte only in the blocks where one of its codes is above 255.
class BinnedSet {
 public:
  // Returns true for such a set, unless its bins would be far larger than the training set's.
  static bool suits(const Dataset& data, const BinLayout& layout, std::size_t training_rows);

  // Estimates of the bins' size, and of the memory that binning and reading them takes besides.
  static std::uint64_t bytes_for(std::size_t rows, const BinLayout& layout);
  static std::uint64_t working_bytes(const BinLayout& layout, std::size_t threads);

  // Blocks stay in memory while they fit in `room`, which is reduced by their size. The others go
  // to a file in `folder`. The layout must outlive this object.
  BinnedSet(const Dataset& data, const BinLayout& layout, ThreadPool& pool, std::uint64_t& room,
            const std::string& folder);

  // Adds a tree's leaves to the margins. The tree must have been grown with the same layout.
  void add_tree(const Tree& tree, float* margins, ThreadPool& pool);

  std::uint64_t stored_bytes() const { return file_ ? file_->size() : 0; }

 private:
  // A block's bytes start with the offset of each column's high bytes, or of zeros if it has none.
  // Each column's low bytes follow, and then the zeros and the high bytes.
  struct Block {
    Buffer<std::uint8_t> bytes;  // empty if the block is in the file
    PageFile::Extent extent;
  };

  const BinLayout& layout_;
  std::size_t rows_;
  std::size_t block_rows_;
  std::vector<Block> blocks_;
  std::optional<PageFile> file_;
  std::vector<Buffer<std::uint8_t>> buffers_;  // by thread, for blocks from the file
};

}  // namespace treering
