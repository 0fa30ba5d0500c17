#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "gpu/cuda/memory.h"
#include "gpu/cuda/row_packer.h"
#include "gpu/tuning.h"

namespace treering::gpu {

// One GPU's share of the training set's raw values, which the sort and the binning both read. They
// are uploaded once and stay resident if they take at most half of the free memory. Otherwise they
// are uploaded again for each pass. Pieces that are on this GPU already are read in place.
class RawShard {
 public:
  // `set` must outlive it. Nothing is uploaded before the first pass.
  RawShard(const Dataset& set, Range rows, std::uint32_t features, const Stream& stream,
           ThreadPool& pool, const Tuning& tuning);
  RawShard(const RawShard&) = delete;
  RawShard& operator=(const RawShard&) = delete;
  // Waits for the stream, whose kernels may be reading a piece in place.
  ~RawShard();

  const Stream& stream() const { return stream_; }
  Range rows() const { return rows_; }  // among the worker's
  bool sparse() const { return packer_.sparse(); }

  // The size of all chunks together.
  std::size_t bytes() const { return packer_.bytes(packer_.all()); }

  // Calls `visit(rows, first_row)` for chunks that make up the shard, in order. `first_row` counts
  // from the shard's start. A chunk has at least one row, and may have all. `visit` queues kernels
  // on the stream, and only those may read the chunk. See RowPacker for what a chunk holds.
  void for_each_chunk(const std::function<void(const RawRows&, std::uint32_t first_row)>& visit);

  // The memory that the next pass will take and keep.
  std::size_t bytes_to_become_resident() const;

  // That, or else the memory that it will take for one chunk at a time.
  std::size_t bytes_for_a_pass() const;

  // Frees the values if they are resident. Later passes upload them again.
  void evict();

 private:
  struct Chunk {
    Range rows;
    std::byte* place = nullptr;
    RawRows raw;  // has no rows until they are resident
  };

  void plan_chunks(std::size_t limit);

  Stream stream_;
  Range rows_;
  ThreadPool& pool_;
  std::size_t upload_bytes_;
  RowPacker packer_;
  DeviceMemory memory_;
  bool resident_ = true;
  std::vector<Chunk> chunks_;
  Scratch<std::byte> passing_{memory_};  // for the chunks of a shard that is not resident
};

}  // namespace treering::gpu
