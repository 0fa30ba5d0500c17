#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu/cuda/memory.h"
#include "gpu/cuda/ordered_rows.h"
#include "gpu/cuda/residency.h"
#include "gpu/cuda/row_packer.h"
#include "gpu/kernels/gradients.h"
#include "gpu/kernels/losses.h"
#include "gpu/kernels/trees.h"
#include "learn/device.h"

namespace treering::gpu {

// The rows of a set that one of a worker's GPUs holds. No query is divided.
Range rows_of_shard(const Dataset& set, std::size_t shards, std::size_t index);

// One GPU's share of all sets: their labels and margins, and what follows from those row by row.
// Validation sets keep their raw values, on the host if the GPU has no room for them. Functions
// only queue work.
class SetRows {
 public:
  // Plans its memory. `load` follows when that is allocated.
  SetRows(const DeviceSetup& setup, std::span<const Range> ranges, const Residency& residency,
          DeviceMemory& memory, ThreadPool& pool);
  void load(Uploader& uploader);

  DeviceMemory& memory() const { return memory_; }
  OrderedRows& ordered() { return ordered_; }
  Range range(std::size_t set) const { return sets_[set].range; }
  Scores<float> margins(std::size_t set) const { return sets_[set].margins; }
  Labels labels(std::size_t set) const;

  Loss loss() const;

  void reset_margins(const float* base_margins) const;
  void add_to_validation_sets(const Forest& forest) const;

  // The margins themselves for the identity. Otherwise the result is valid until the next call.
  Scores<const float> predict(std::size_t set, LinkFunction link) const;

 private:
  struct Set {
    Range range;
    float* labels = nullptr;  // target by target
    float* weights = nullptr;
    Scores<float> margins;
    std::byte* packed = nullptr;
    Side side = Side::kDevice;  // of `packed`
    RawRows raw;
  };

  const std::vector<Dataset>& data_;
  Stream stream_;
  DeviceMemory& memory_;
  const Params& params_;
  const float* quantiles_ = nullptr;
  std::vector<Set> sets_;
  std::vector<RowPacker> packers_;  // for the validation sets, until they are loaded
  float* predictions_ = nullptr;
  OrderedRows ordered_;
};

}  // namespace treering::gpu
