#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dataset/dataset.h"
#include "gpu/cuda/memory.h"
#include "gpu/cuda/uploader.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

// Brings a range of a set's rows to a device as RawRows, whatever pieces they lie in. The ranges
// that its functions take count from the start of that range.
//
// If all pieces are dense, those in a GPU's memory never pass through the host: they are read in
// place on their own GPU, and copied from any other. Dense values are left as they are, -0
// included. Sparse rows have no entry that is missing or is of a feature from `features` on.
class RowPacker {
 public:
  RowPacker(const Dataset& data, Range rows, std::uint32_t features, ThreadPool& pool);

  Range all() const { return {0, rows_.size()}; }
  bool sparse() const { return !starts_.empty(); }
  std::size_t bytes(Range some) const;

  // The memory that `upload` needs on a device: none if the rows can be read in place there.
  std::size_t room(Range some, int device) const;

  // All rows, in runs of at most `limit` bytes or else of one row. What a piece has on `device` is
  // one run, whatever its size.
  std::vector<Range> chunks(std::size_t limit, int device) const;

  // `place` is on `side`, and must have `room` for the rows. If they are read in place, the result
  // points into their piece, is aligned only as a float is, and lasts as long as the piece.
  RawRows upload(Range some, std::byte* place, Uploader& uploader, Side side = Side::kDevice) const;

 private:
  template <class Visit>
  void for_each_piece(Range some, Visit visit) const;
  const float* in_place(Range some, int device) const;
  void add_chunks(Range some, std::size_t limit, std::vector<Range>& runs) const;
  void upload_by_reading(Range some, std::byte* place, Uploader& uploader) const;
  RawRows upload_sparse(Range some, std::byte* place, Uploader& uploader) const;
  void write_entries(Range some, Entry* entries) const;

  const Dataset& data_;
  Range rows_;
  std::uint32_t features_;
  ThreadPool& pool_;
  std::vector<std::uint64_t> starts_;  // each row's first entry; empty if all pieces are dense
};

}  // namespace treering::gpu
