#include "learn/objective_calls.h"

#include <algorithm>
#include <atomic>

#include "base/cell_hash.h"

namespace treering {
namespace {

// A sum over cells and their global rows, so that it does not depend on how the rows are divided.
std::uint64_t checksum_of(const CustomGradients& given, const Dataset& data, ThreadPool& pool) {
  constexpr std::size_t kRowsPerTask = 1U << 15;
  if (given.gradients.on_device() != nullptr || given.hessians.on_device() != nullptr) return 0;
  const float* const gradients = given.gradients.data();
  const float* const hessians = given.hessians.data();
  const std::size_t cells = given.gradients.size();
  std::atomic<std::uint64_t> total = 0;
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range range, std::size_t /*thread*/) {
    std::uint64_t sum = 0;
    data.for_each_piece(range, [&](const Piece& piece, Range rows, std::size_t first) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const std::uint64_t row = hash_row(piece.first_row + rows.begin + i);
        for (std::size_t at = first + i, column = 0; at < cells; at += data.rows(), column += 2)
          sum += hash_cell(row, column, gradients[at]) + hash_cell(row, column + 1, hessians[at]);
      }
    });
    total += sum;
  });
  return total;
}

}  // namespace

const CustomGradients& ObjectiveCalls::once(std::size_t round, const Dataset& rows,
                                            ThreadPool& pool,
                                            const std::function<CustomGradients()>& call) {
  if (latest_ && rounds() == round + 1) return *latest_;
  latest_.reset();
  const CustomGradients& given = latest_.emplace(call());
  checksums_.resize(round + 1);
  checksums_[round] = checksum_of(given, rows, pool);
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
