#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gpu/cuda/mailbox.h"
#include "gpu/kernels/search.h"
#include "learn/device.h"

namespace treering::gpu {

// Keeps a worker's histograms, on one of its GPUs, and finds their best splits.
class SplitFinder {
 public:
  // Plans its memory.
  SplitFinder(const DeviceSetup& setup, const Stream& stream, DeviceMemory& memory);

  struct Request {
    Part<SearchNode> nodes;
    Part<std::uint8_t> masks;
  };
  Request describe(std::span<const HistogramTask> batch, Message& message) const;

  // Queues the search of `columns`. `built` are the batch's sums over all workers.
  void start(const Request& request, const std::byte* delivered, const Layout& layout,
             const SplitRule& rule, Range columns, const GradientSum* built);

  // When the stream is idle.
  std::vector<Split> splits() const;

 private:
  std::size_t result_bytes(std::size_t nodes) const;

  const BinLayout& layout_;
  HistogramLimits limits_;
  Stream stream_;
  std::vector<std::uint32_t> narrow_;
  std::vector<std::uint32_t> wide_;
  std::vector<RunColumn> runs_;
  Search search_;
  std::byte* results_ = nullptr;  // the candidates and then their categories, to come in one copy
  Pinned fetched_;
};

}  // namespace treering::gpu
