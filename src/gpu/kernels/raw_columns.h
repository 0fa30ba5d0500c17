#pragma once

// From raw rows to columns of order keys, which are then sorted.

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"

namespace treering::gpu {

// Some features, in ascending order. Each is called by its place in the list.
struct FeatureList {
  const std::uint32_t* features = nullptr;
  std::uint32_t size = 0;
};

// Sets the bit of each feature that has a value.
void mark_features(cudaStream_t stream, const RawRows& raw, std::uint32_t* seen);

// Adds each listed feature's present values to its count. If `highest` is not null, it is raised to
// the feature's highest order key.
void count_values(cudaStream_t stream, const RawRows& raw, FeatureList list, std::uint32_t* counts,
                  std::uint32_t* highest);

// Where the present values of the listed features go, one column after another.
struct GatheredColumns {
  std::uint32_t* next = nullptr;  // each column's next free position
  std::uint32_t* keys = nullptr;
  std::uint32_t* weights = nullptr;  // the bits of floats, or null if the rows have no weights
  // The room in both. More values come only if the caller has changed them since they were counted.
  std::uint32_t size = 0;
};

// The order within a column varies from run to run, which no sum over a range of keys can notice.
// The list may have up to kMaxGatheredColumns features.
inline constexpr std::uint32_t kMaxGatheredColumns = 1U << 20;
void gather_columns(cudaStream_t stream, const RawRows& raw, const float* row_weights,
                    FeatureList list, GatheredColumns out);

// The next three serve to sort many short columns at once: by key, and then stably by column.

// Copies keys, and writes each one's position, of which the first is `first`.
void number_keys(cudaStream_t stream, const std::uint32_t* keys, std::uint32_t first,
                 std::uint32_t count, std::uint32_t* copies, std::uint32_t* positions);

// Writes the column that each position lies in. `starts` has the first position of each.
void find_columns(cudaStream_t stream, const std::uint32_t* positions, std::uint32_t count,
                  const std::uint32_t* starts, std::uint32_t columns, std::uint32_t* found);

// Writes the value that is at each position.
void pick_values(cudaStream_t stream, const std::uint32_t* positions, std::uint32_t count,
                 const std::uint32_t* values, std::uint32_t* picked);

// Turns gathered weights into integers.
void scale_weights(cudaStream_t stream, const std::uint32_t* weights, std::uint32_t count,
                   double scale, std::uint64_t* scaled);

}  // namespace treering::gpu
