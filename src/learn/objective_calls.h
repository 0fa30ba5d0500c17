#pragma once

// A custom objective may keep state, such as a counter or a random generator. So each worker calls
// it exactly once for each round, also if a fault makes the job repeat a round, and also for rounds
// that the worker missed. Checksums show if the gradients differ all the same.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "learn/device.h"
#include "learn/round_record.h"

namespace treering {

class ObjectiveCalls {
 public:
  // The rounds up to the latest call's.
  std::size_t rounds() const { return checksums_.size(); }

  // Returns the gradients of a round that is not finished. It makes the call unless it has them.
  const CustomGradients& once(std::size_t round, const Dataset& rows, ThreadPool& pool,
                              const std::function<CustomGradients()>& call);

  // Frees the latest gradients, once their round is finished.
  void release() { latest_.reset(); }

  // The worker has other rows now, to which nothing so far applies.
  void forget_rows();

  // Collective. Covers all workers' gradients of a round. Those on a GPU count as 0.
  std::uint64_t checksum(Group& group, std::size_t round) const;

  // Collective. Returns the first round whose record has another checksum than the workers' calls
  // had, among the rounds for which they all made one.
  std::optional<std::size_t> first_difference(Group& group,
                                              std::span<const RoundRecord> records) const;

 private:
  std::vector<std::optional<std::uint64_t>> checksums_;  // by round, of this worker's rows
  std::optional<CustomGradients> latest_;
};

}  // namespace treering
