#include "learn/objective_calls.h"

#include <algorithm>
#include <bit>

namespace treering {
namespace {

// It is a sum, so that it does not depend on how the rows are divided.
std::uint64_t sum_of_bits(const SharedValues& values) {
  if (values.on_device() != nullptr) return 0;
  std::uint64_t sum = 0;
  for (const float value : values) sum += std::bit_cast<std::uint32_t>(value);
  return sum;
}

}  // namespace

const CustomGradients& ObjectiveCalls::once(std::size_t round,
                                            const std::function<CustomGradients()>& call) {
  if (latest_ && rounds() == round + 1) return *latest_;
  latest_.reset();
  const CustomGradients& given = latest_.emplace(call());
  checksums_.resize(round + 1);
  checksums_[round] = sum_of_bits(given.gradients) + (sum_of_bits(given.hessians) << 20U);
  return given;
}

void ObjectiveCalls::forget_rows() {
  std::ranges::fill(checksums_, std::nullopt);
  latest_.reset();
}

std::uint64_t ObjectiveCalls::checksum(Group& group, std::size_t round) const {
  return group.allreduce_value(checksums_.at(round).value_or(0), sum_of<std::uint64_t>());
}

std::optional<std::size_t> ObjectiveCalls::first_difference(
    Group& group, std::span<const RoundRecord> records) const {
  // Each round has its checksum, and then the number of workers that have added theirs.
  std::vector<std::uint64_t> sums(2 * records.size());
  for (std::size_t round = 0; round < std::min(rounds(), records.size()); ++round) {
    sums[2 * round] = checksums_[round].value_or(0);
    sums[2 * round + 1] = checksums_[round] ? 1 : 0;
  }
  group.allreduce(sums, sum_of<std::uint64_t>());
  for (std::size_t round = 0; round < records.size(); ++round) {
    const std::uint64_t sum = sums[2 * round];
    if (sums[2 * round + 1] == group.size() &&
        records[round].gradient_checksum.value_or(sum) != sum)
      return round;
  }
  return std::nullopt;
}

}  // namespace treering
