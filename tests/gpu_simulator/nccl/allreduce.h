#pragma once

// One rank's part in an allreduce. In each step it posts a window of its input, waits for every
// rank's, and combines them all. So every rank gets the same bits, unless a test flips one.

#include <optional>

#include "gpu_simulator/nccl/communicator.h"

namespace gpu_simulator::nccl {

class Allreduce {
 public:
  // Checks the arguments, and counts the call.
  Allreduce(Machine& machine, std::shared_ptr<Communicator> own, const void* input, void* output,
            Shape shape, cudaStream_t stream);

  void enqueue() const;

  // As a stream's work.
  bool operator()();

 private:
  using Combine = void (*)(std::span<std::byte> into, const std::byte* from);

  Stream& stream() const;
  bool all_have_posted(std::uint64_t step) const;
  bool needs_a_dead_link() const;
  bool peers_are_waiting() const;
  void combine(std::uint64_t step, std::span<std::byte> result) const;
  void flip_within(std::span<std::byte> window) const;

  Machine* machine_;
  std::shared_ptr<Communicator> own_;
  const void* input_;
  void* output_;
  Shape shape_;
  cudaStream_t stream_;
  Combine combine_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t bytes_done_ = 0;
  bool posted_ = false;
  bool fatal_ = false;
  std::optional<std::size_t> flipped_bit_;  // of the whole buffer
};

}  // namespace gpu_simulator::nccl
