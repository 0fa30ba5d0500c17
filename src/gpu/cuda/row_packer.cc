#include "gpu/cuda/row_packer.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "dataset/dataset.h"
#include "dataset/device_rows.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kBytesPerTask = 1U << 17;

// Null unless the piece is in that GPU's memory.
const float* values_on(const Piece& piece, int device) {
  const DeviceRows* const rows = piece.on_device();
  return rows != nullptr && rows->device() == device ? rows->values() : nullptr;
}

}  // namespace

// Calls `visit(piece, its_rows, our_rows)` for the pieces that have some of these rows.
template <class Visit>
void RowPacker::for_each_piece(Range some, Visit visit) const {
  data_.for_each_piece({rows_.begin + some.begin, rows_.begin + some.end},
                       [&](const Piece& piece, Range rows, std::size_t first) {
                         first -= rows_.begin;
                         if (rows.size() > 0) visit(piece, rows, Range{first, first + rows.size()});
                       });
}

RowPacker::RowPacker(const Dataset& data, Range rows, std::uint32_t features, ThreadPool& pool)
    : data_(data), rows_(rows), features_(features), pool_(pool) {
  bool dense = true;
  for_each_piece(all(), [&](const Piece& piece, Range /*its*/, Range /*ours*/) {
    dense = dense && !piece.sparse() && piece.rows.width == features;
  });
  if (dense) return;
  starts_.resize(rows.size() + 1);
  const auto count_entries = [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
    for (std::size_t i = 0; i < run.count; ++i) {
      std::uint64_t count = 0;
      run.for_each(i, 0, features, [&](std::size_t /*feature*/, float /*value*/) { ++count; });
      starts_[first - rows.begin + i + 1] = count;
    }
  };
  pool.run_ranges(rows.size(), 4096, [&](Range some, std::size_t /*thread*/) {
    data.for_each_run({rows.begin + some.begin, rows.begin + some.end}, count_entries);
  });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

std::size_t RowPacker::bytes(Range some) const {
  if (!sparse()) return some.size() * features_ * sizeof(float);
  return (some.size() + 1) * sizeof(std::uint64_t) +
         (starts_[some.end] - starts_[some.begin]) * sizeof(Entry);
}

const float* RowPacker::in_place(Range some, int device) const {
  const float* values = nullptr;
  if (sparse()) return values;
  for_each_piece(some, [&](const Piece& piece, Range its, Range /*ours*/) {
    if (its.size() == some.size() && values_on(piece, device) != nullptr)
      values = values_on(piece, device) + its.begin * features_;
  });
  return values;
}

std::size_t RowPacker::room(Range some, int device) const {
  return in_place(some, device) != nullptr ? 0 : bytes(some);
}

void RowPacker::add_chunks(Range some, std::size_t limit, std::vector<Range>& runs) const {
  for (std::size_t begin = some.begin; begin < some.end; begin = runs.back().end) {
    std::size_t end = begin + 1;
    for (std::size_t step = std::bit_floor(some.size()); step > 0; step /= 2) {
      if (end + step <= some.end && bytes({begin, end + step}) <= limit) end += step;
    }
    runs.push_back({begin, end});
  }
}

std::vector<Range> RowPacker::chunks(std::size_t limit, int device) const {
  std::vector<Range> runs;
  std::size_t done = 0;
  for_each_piece(all(), [&](const Piece& piece, Range /*its*/, Range ours) {
    if (sparse() || values_on(piece, device) == nullptr) return;
    add_chunks({done, ours.begin}, limit, runs);
    runs.push_back(ours);
    done = ours.end;
  });
  add_chunks({done, rows_.size()}, limit, runs);
  return runs;
}

RawRows RowPacker::upload(Range some, std::byte* place, Uploader& uploader, Side side) const {
  if (sparse()) return upload_sparse(some, place, uploader);
  const auto count = static_cast<std::uint32_t>(some.size());
  if (const float* const values = in_place(some, uploader.stream().device))
    return {count, features_, values};
  for_each_piece(some, [&](const Piece& piece, Range its, Range ours) {
    std::byte* const to = place + bytes({some.begin, ours.begin});
    if (const DeviceRows* const rows = piece.on_device();
        rows != nullptr && side == Side::kDevice) {
      uploader.stream().copy(to, rows->values() + its.begin * features_, bytes(ours));
    } else if (piece.reader) {
      upload_by_reading(ours, to, uploader);
    } else {
      uploader.copy(to, piece.rows.slice(its.begin, its.end).values, bytes(ours));
    }
  });
  return {count, features_, reinterpret_cast<float*>(place)};
}

// All threads read, a slab at a time.
void RowPacker::upload_by_reading(Range some, std::byte* place, Uploader& uploader) const {
  std::vector<Range> slabs;
  add_chunks(some, uploader.slab_bytes(), slabs);
  for (const Range slab : slabs) {
    const std::size_t begin = rows_.begin + slab.begin;
    uploader.write(place + bytes({some.begin, slab.begin}), bytes(slab), [&](std::byte* staged) {
      const auto copy = [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
        std::copy_n(run.values, run.count * features_,
                    reinterpret_cast<float*>(staged) + (first - begin) * features_);
      };
      pool_.run_ranges(slab.size(), divide_up(slab.size(), pool_.size()),
                       [&](Range task, std::size_t /*thread*/) {
                         data_.for_each_run({begin + task.begin, begin + task.end}, copy);
                       });
    });
  }
}

// The rows must be copied into pinned memory anyway, and are packed during that one copy.
RawRows RowPacker::upload_sparse(Range some, std::byte* place, Uploader& uploader) const {
  auto* const starts = reinterpret_cast<std::uint64_t*>(place);
  auto* const entries = reinterpret_cast<Entry*>(starts + some.size() + 1);
  const auto start_of = [&](std::size_t row) { return starts_[row] - starts_[some.begin]; };
  std::vector<Range> slabs;
  add_chunks(some, uploader.slab_bytes(), slabs);
  for (const Range slab : slabs) {
    uploader.write(starts + (slab.begin - some.begin), slab.size() * sizeof(*starts),
                   [&](std::byte* staged) {
                     for (std::size_t i = 0; i < slab.size(); ++i)
                       reinterpret_cast<std::uint64_t*>(staged)[i] = start_of(slab.begin + i);
                   });
    uploader.write(
        entries + start_of(slab.begin), (start_of(slab.end) - start_of(slab.begin)) * sizeof(Entry),
        [&](std::byte* staged) { write_entries(slab, reinterpret_cast<Entry*>(staged)); });
  }
  const std::uint64_t end = start_of(some.end);
  uploader.copy(starts + some.size(), &end, sizeof(end));
  return {.count = static_cast<std::uint32_t>(some.size()), .starts = starts, .entries = entries};
}

void RowPacker::write_entries(Range some, Entry* entries) const {
  std::vector<Range> tasks;
  add_chunks(some, kBytesPerTask, tasks);
  pool_.run(tasks.size(), [&](std::size_t task, std::size_t /*thread*/) {
    const Range rows = tasks[task];
    Entry* next = entries + (starts_[rows.begin] - starts_[some.begin]);
    Entry* const end = entries + (starts_[rows.end] - starts_[some.begin]);
    const auto pack = [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
      for (std::size_t i = 0; i < run.count; ++i) {
        Entry* const first = next;
        run.for_each(i, 0, features_, [&](std::size_t feature, float value) {
          if (next == end) refuse_changed_values();
          *next++ = {static_cast<std::uint32_t>(feature), value};
        });
        const auto ascends = [&] {
          return std::ranges::adjacent_find(first, next, std::greater_equal{}, &Entry::feature) ==
                 next;
        };
        if (ascends()) continue;
        std::ranges::sort(first, next, {}, &Entry::feature);
        if (!ascends()) refuse_changed_values();
      }
    };
    data_.for_each_run({rows_.begin + rows.begin, rows_.begin + rows.end}, pack);
    if (next != end) refuse_changed_values();
  });
}

}  // namespace treering::gpu
