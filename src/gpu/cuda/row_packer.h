#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "dataset/dataset.h"
#include "gpu/cuda/uploader.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

// For each of some rows and one more, how many values before it are present and of a feature that
// `counts`. Features from `features` on are left out.
template <class Counts>
std::vector<std::uint64_t> count_entries(const Dataset& data, Range rows, std::size_t features,
                                         ThreadPool& pool, Counts counts) {
  std::vector<std::uint64_t> starts(rows.size() + 1);
  pool.run_ranges(rows.size(), 4096, [&](Range some, std::size_t /*thread*/) {
    data.for_each_run({rows.begin + some.begin, rows.begin + some.end},
                      [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
                        for (std::size_t i = 0; i < run.count; ++i) {
                          std::uint64_t count = 0;
                          run.for_each(i, 0, features, [&](std::size_t feature, float /*value*/) {
                            count += counts(feature) ? 1 : 0;
                          });
                          starts[first - rows.begin + i + 1] = count;
                        }
                      });
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Brings a range of a set's rows to a device as RawRows, whatever pieces they lie in. The ranges
// that its functions take count from the start of that range.
//
// If all pieces are dense, those in a GPU's memory never pass through the host: they are read in
// place on their own GPU, and copied from any other. Dense values are left as they are, -0
// included. Sparse rows have no entry that is missing or is of a feature from `features` on.
class RowPacker {
 public:
  static constexpr int kAnyDevice = -1;

  RowPacker(const Dataset& data, Range rows, std::uint32_t features, ThreadPool& pool);

  Range all() const { return {0, rows_.size()}; }
  bool sparse() const { return !starts_.empty(); }
  std::size_t bytes(Range some) const;

  // The memory that `upload` needs on a device: none if the rows can be read in place there.
  std::size_t room(Range some, int device) const;

  // All rows, in runs of at most `limit` bytes or else of one row. What a piece has on `device` is
  // one run, whatever its size.
  std::vector<Range> chunks(std::size_t limit, int device = kAnyDevice) const;

  // `place` must have `room` for the rows. If they are read in place, the result points into their
  // piece, is aligned only as a float is, and lasts as long as the piece.
  RawRows upload(Range some, std::byte* place, Uploader& uploader) const;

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
  std::vector<std::uint64_t> starts_;  // empty if all pieces are dense
};

}  // namespace treering::gpu
