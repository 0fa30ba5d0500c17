#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu/cuda/mailbox.h"
#include "gpu/kernels/search.h"
#include "learn/device_factory.h"
#include "learn/tree/sampling.h"

namespace treering::gpu {

// Keeps histograms on one GPU, and has the scratch memory to search them.
class SplitFinder {
 public:
  // Plans its memory, for batches of up to `tasks` tasks.
  SplitFinder(const DeviceSetup& setup, std::size_t tasks, std::size_t histograms,
              DeviceMemory& memory);

  // As those of PanelStore.
  void describe(std::span<const ColumnMask> masks, Message& message);
  void select(std::byte* delivered);

  // A search of all columns. The caller adds its masks, its built histograms and its results.
  Search prepare(const Layout& layout, const Tasks& tasks) const;

  std::size_t max_categories() const { return search_.max_categories; }

 private:
  std::uint32_t dense_columns_;
  std::vector<std::uint32_t> narrow_;
  std::vector<std::uint32_t> wide_;
  std::vector<std::uint32_t> runs_;
  std::vector<std::uint32_t> first_places_;
  Search search_;
  ColumnList sampled_wide_;
  Part<std::uint32_t> sampled_part_;
  bool sampled_ = false;
};

}  // namespace treering::gpu
