#include "dataset/copies.h"

#include <memory>

namespace treering {
namespace {

constexpr std::size_t kBytesPerTask = 2U << 20;

std::uint64_t count_entries(const Dataset& source, Range rows) {
  std::uint64_t entries = 0;
  source.for_each_run(rows, [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
    entries += run.offsets[run.count] - run.offsets[0];
  });
  return entries;
}

Piece copy_dense(const Dataset& source, std::size_t features, ThreadPool& pool) {
  const auto values = std::make_shared<Buffer<float>>(source.rows() * features);
  const auto copy = [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
    std::copy_n(run.values, run.count * features, values->data() + first * features);
  };
  pool.run_ranges(source.rows(), kBytesPerTask / sizeof(float) / (features + 1) + 1,
                  [&](Range rows, std::size_t /*thread*/) { source.for_each_run(rows, copy); });
  return {.rows = {source.rows(), values->data(), features}, .storage = values};
}

// The count is only a hint, since another thread may change which of the caller's values are
// missing.
Piece copy_sparse(const Dataset& source, Range rows, std::size_t features) {
  const auto copy = std::make_shared<Tile>();
  const std::uint64_t expected = count_entries(source, rows);
  copy->values.reserve(expected);
  copy->features.reserve(expected);
  copy->offsets.reserve(rows.size() + 1);
  copy->offsets.push_back(0);
  for_each_short_run(source, rows, features, [&](const Rows& run, std::size_t /*first*/) {
    const std::uint64_t begin = run.offsets[0];
    const std::uint64_t end = run.offsets[run.count];
    for (std::size_t i = 1; i <= run.count; ++i)
      copy->offsets.push_back(copy->values.size() + run.offsets[i] - begin);
    copy->values.insert(copy->values.end(), run.values + begin, run.values + end);
    copy->features.insert(copy->features.end(), run.features + begin, run.features + end);
  });
  return {
      .rows = {rows.size(), copy->values.data(), 0, copy->offsets.data(), copy->features.data()},
      .storage = copy};
}

}  // namespace

std::uint64_t bytes_to_copy(const Dataset& source, std::size_t features) {
  if (!is_sparse(source)) return source.rows() * features * sizeof(float);
  return count_entries(source, {0, source.rows()}) * (sizeof(std::uint32_t) + sizeof(float));
}

std::vector<Piece> copy_to_memory(const Dataset& source, std::size_t features, ThreadPool& pool) {
  if (!is_sparse(source)) return {copy_dense(source, features, pool)};
  std::vector<Piece> pieces(std::min(pool.size(), source.rows()));
  pool.run(pieces.size(), [&](std::size_t part, std::size_t /*thread*/) {
    pieces[part] = copy_sparse(source, part_of(source.rows(), pieces.size(), part), features);
  });
  return pieces;
}

}  // namespace treering
