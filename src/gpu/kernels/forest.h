#pragma once

// Walks a packed forest with raw rows. Leaves are added in the trees' order and in float32, so the
// margins have the CPU's bits, whatever the batch and the GPU.

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"
#include "model/model.h"
#include "serve/host/prediction.h"

namespace treering::gpu {

// How a packed split tests a value, and what its `operand` holds.
enum class SplitTest : std::uint8_t {
  kThreshold,  // a float
  kMask,       // a bit for each of the categories 0 to 31
  kBitset,     // an index into `bitsets`
  kUnpacked,   // an index into `unpacked`, for a split that does not fit the other forms
};

// A split's children are neighbours, and missing values go to the first. A split that sends them
// right is mirrored: its right child comes first, and it compares the negated value. A leaf has no
// fields set, so it leads to itself. The fields are placed so that each takes one instruction.
struct alignas(8) PackedNode {
  static constexpr std::uint32_t kMirrored = 1;
  static constexpr std::uint32_t kTestShift = 1;
  static constexpr std::uint32_t kMaxDistance = 0x7FFF8;  // to the first child, in bytes
  static constexpr std::uint32_t kInputShift = 19;
  static constexpr std::uint32_t kMaxInput = UINT32_MAX >> kInputShift;

  std::uint32_t fields = 0;
  std::uint32_t operand = 0;  // in a leaf, the bits of its value

  constexpr std::uint32_t distance() const { return fields & kMaxDistance; }
  constexpr SplitTest test() const { return static_cast<SplitTest>(fields >> kTestShift & 3); }
  constexpr std::uint32_t input() const { return fields >> kInputShift; }
};

// Trees lie output by output, and those of one output in their order. A node is named by its offset
// in bytes.
struct PackedForest {
  std::uint32_t outputs = 0;
  std::uint32_t inputs = 0;
  std::size_t steps = 0;                       // the sum of the trees' depths
  bool only_thresholds = true;                 // No split has another test.
  const std::uint32_t* used = nullptr;         // each input's feature
  const std::uint32_t* first_trees = nullptr;  // of each output, and where the last one's end
  const std::uint32_t* roots = nullptr;
  const PackedNode* nodes = nullptr;  // The first is a leaf of no tree.
  // A bitset is its number of bits as a float, and then its words. The first has 32 empty bits.
  const std::uint32_t* bitsets = nullptr;
  const Node* unpacked = nullptr;  // Their features are inputs, and their children are in `nodes`.
  const std::uint32_t* categories = nullptr;  // of the unpacked splits
};

// Lets the kernels use all the shared memory of the current device.
void prepare_forest_kernels();

// Writes margins as [row][output].
void walk_forest(cudaStream_t stream, const GpuSize& size, const PackedForest& forest,
                 const RawRows& rows, const BaseMargins& base, float* margins);

// Overwrites `margins`. Unless the rule picks a class, `out` may be the same memory.
void apply_output_rule(cudaStream_t stream, const OutputRule& rule, std::uint32_t rows,
                       std::uint32_t outputs, float* margins, float* out);

}  // namespace treering::gpu
