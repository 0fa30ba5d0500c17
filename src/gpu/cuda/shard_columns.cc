#include "gpu/cuda/shard_columns.h"

#include <algorithm>
#include <bit>

#include "base/fixed_point.h"
#include "gpu/kernels/running_totals.h"

namespace treering::gpu {
namespace {

// Larger sorts would save only a few passes over the rows, and take long to allocate.
constexpr std::size_t kMostSortedBytes = std::size_t{5} << 28;
constexpr std::size_t kMostValuesTogether = std::size_t{1} << 24;

// CUB is quickest on arrays that start at a multiple of 256 bytes.
std::size_t padded(std::size_t count) { return divide_up(count, 64) * 64; }

}  // namespace

ShardColumns::ShardColumns(RawShard& raw, const SharedValues& weights, double weight_scale,
                           ThreadPool& pool, const Tuning& tuning)
    : raw_(raw),
      stream_(raw.stream()),
      weight_scale_(weight_scale),
      tuning_(tuning),
      memory_(stream_) {
  const Range rows = raw.rows();
  if (weights.empty() || rows.size() == 0) return;
  memory_.resize(row_weights_, rows.size());
  Uploader uploader(stream_, tuning.upload_bytes, pool);
  uploader.copy_values(row_weights_, weights, rows.begin, rows.size());
}

void ShardColumns::mark_features(std::size_t words) {
  stream_.clear(counters_.reserve(2 * words), words * sizeof(std::uint64_t));
  raw_.for_each_chunk([&](const RawRows& rows, std::uint32_t /*first_row*/) {
    gpu::mark_features(stream_.use(), rows, counters_.data());
  });
}

std::vector<std::uint64_t> ShardColumns::fetch_marks(std::size_t words) const {
  return stream_.fetch(reinterpret_cast<const std::uint64_t*>(counters_.data()), words);
}

void ShardColumns::count_values(std::span<const std::uint32_t> features, bool find_highest) {
  counts_.resize(features.size());
  const FeatureList list{features_.assign(features), static_cast<std::uint32_t>(features.size())};
  std::uint32_t* const counts = counters_.reserve(2 * features.size());
  stream_.clear(counts, 2 * features.size() * sizeof(*counts));
  raw_.for_each_chunk([&](const RawRows& rows, std::uint32_t /*first_row*/) {
    gpu::count_values(stream_.use(), rows, list, counts,
                      find_highest ? counts + list.size : nullptr);
  });
  // A quarter of what is left holds the sorted values, and as much again is spare space for sorts.
  const std::size_t room =
      std::min(available_memory(stream_, tuning_.memory_bytes) / 4, kMostSortedBytes);
  most_values_ = room / (weighted() ? 4 * sizeof(std::uint32_t) : sizeof(std::uint32_t));
}

const std::vector<std::uint32_t>& ShardColumns::fetch_counts() {
  stream_.fetch_into(std::span(counts_), counters_.data());
  return counts_;
}

std::vector<std::uint32_t> ShardColumns::fetch_highest() const {
  return stream_.fetch(counters_.data() + counts_.size(), counts_.size());
}

std::int64_t ShardColumns::fetch_total_weight() {
  const auto rows = static_cast<std::uint32_t>(raw_.rows().size());
  if (!weighted()) return rows * to_fixed_positive(weight_scale_);
  total_weights(reinterpret_cast<const std::uint32_t*>(row_weights_), rows);
  return static_cast<std::int64_t>(stream_.fetch(weight_before_.data() + rows, 1)[0]);
}

std::size_t ShardColumns::places_that_fit(std::span<const std::uint32_t> places) const {
  const std::size_t most = std::min<std::size_t>(places.size(), kMaxGatheredColumns);
  std::size_t fitting = 1;
  for (std::size_t values = counts_[places[0]]; fitting < most; ++fitting) {
    values += counts_[places[fitting]];
    if (values > most_values_) break;
  }
  return fitting;
}

void ShardColumns::sort(std::span<const std::uint32_t> places,
                        std::span<const std::uint32_t> features) {
  starts_.assign(1, 0);
  for (const std::uint32_t place : places) starts_.push_back(starts_.back() + counts_[place]);
  device_starts_.assign(starts_);
  if (starts_.back() > 0) gather(features);

  // A sort of its own moves a quarter of the bytes for each value, but takes a dozen launches.
  const auto is_short = [&](std::size_t i) { return counts_[places[i]] < tuning_.long_column; };
  const std::size_t most_together = std::min(kMostValuesTogether, most_values_ / 4);
  for (Range run; run.end < places.size(); run.begin = run.end) {
    ++run.end;
    while (is_short(run.begin) && run.end < places.size() && is_short(run.end) &&
           starts_[run.end + 1] - starts_[run.begin] <= most_together) {
      ++run.end;
    }
    if (starts_[run.end] - starts_[run.begin] < 2) continue;
    if (run.size() == 1) {
      sort_alone(run.begin);
    } else {
      sort_together(run);
    }
  }
  if (weighted()) total_weights(weights_.data(), starts_.back());
}

// The totals run on from one column to the next, and may wrap around. Their differences are exact.
void ShardColumns::total_weights(const std::uint32_t* weights, std::uint32_t values) {
  std::uint64_t* const totals = weight_before_.reserve(values + std::size_t{1});
  scale_weights(stream_.use(), weights, values, weight_scale_, totals);
  stream_.clear(totals + values, sizeof(*totals));
  const std::size_t bytes = scratch_to_total(values + 1);
  total_in_place(stream_.use(), totals, values + 1, cub_space_.reserve(bytes), bytes);
}

void ShardColumns::gather(std::span<const std::uint32_t> features) {
  const FeatureList list{features_.assign(features), static_cast<std::uint32_t>(features.size())};
  const GatheredColumns out{counters_.assign(starts_), keys_.reserve(starts_.back()),
                            weighted() ? weights_.reserve(starts_.back()) : nullptr,
                            starts_.back()};
  // If the caller's values have changed, some places stay unwritten, and any key will do for them.
  if (weighted()) stream_.clear(out.weights, out.size * sizeof(*out.weights));
  raw_.for_each_chunk([&](const RawRows& rows, std::uint32_t first_row) {
    gather_columns(stream_.use(), rows, weighted() ? row_weights_ + first_row : nullptr, list, out);
  });
}

SortBuffers ShardColumns::with_scratch(SortBuffers buffers, std::uint32_t count) {
  stream_.use();
  buffers.scratch_bytes = scratch_to_sort(count, buffers.values != nullptr);
  buffers.scratch = cub_space_.reserve(buffers.scratch_bytes);
  return buffers;
}

void ShardColumns::sort_alone(std::size_t column) {
  const std::uint32_t count = starts_[column + 1] - starts_[column];
  std::uint32_t* const keys = keys_.data() + starts_[column];
  std::uint32_t* const weights = weighted() ? weights_.data() + starts_[column] : nullptr;
  std::uint32_t* const spare = spare_.reserve((weighted() ? 2 : 1) * padded(count));
  SortBuffers sort = with_scratch({keys, weights, spare, spare + padded(count)}, count);
  radix_sort(stream_.use(), sort, count);
  if (sort.keys != keys) stream_.copy(keys, sort.keys, count * sizeof(*keys));
  if (sort.values != weights) stream_.copy(weights, sort.values, count * sizeof(*weights));
}

// Sorts the values' positions by key, and then stably by column.
void ShardColumns::sort_together(Range columns) {
  const std::uint32_t first = starts_[columns.begin];
  const std::uint32_t count = starts_[columns.end] - first;
  const std::size_t stride = padded(count);
  std::uint32_t* const spare = spare_.reserve(4 * stride);
  SortBuffers sort =
      with_scratch({spare, spare + stride, spare + 2 * stride, spare + 3 * stride}, count);
  cudaStream_t stream = stream_.use();
  number_keys(stream, keys_.data(), first, count, sort.keys, sort.values);
  radix_sort(stream, sort, count);
  find_columns(stream, sort.values, count, device_starts_.data() + columns.begin,
               static_cast<std::uint32_t>(columns.size()), sort.keys);
  radix_sort(stream, sort, count, static_cast<int>(std::bit_width(columns.size() - 1)));
  const auto reorder = [&](std::uint32_t* values) {
    pick_values(stream, sort.values, count, values, spare);
    stream_.copy(values + first, spare, count * sizeof(*values));
  };
  reorder(keys_.data());
  if (weighted()) reorder(weights_.data());
}

SortedColumns ShardColumns::sorted(Range columns) const {
  return {static_cast<std::uint32_t>(columns.size()), device_starts_.data() + columns.begin,
          keys_.data(), weight_before_.data(), to_fixed_positive(weight_scale_)};
}

}  // namespace treering::gpu
