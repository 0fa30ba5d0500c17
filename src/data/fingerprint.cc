#include "data/fingerprint.h"

#include <atomic>
#include <bit>

namespace treering {
namespace {

constexpr std::size_t kRowsPerTask = 4096;
constexpr std::uint64_t kLabel = UINT32_MAX;
constexpr std::uint64_t kWeight = UINT32_MAX - 1;

std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ x >> 32) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 29) * 0xBF58476D1CE4E5B9;
  return x ^ x >> 32;
}

}  // namespace

std::uint64_t fingerprint(const Dataset& data, ThreadPool& pool) {
  std::atomic<std::uint64_t> total = 0;
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range range, std::size_t /*thread*/) {
    std::uint64_t sum = 0;
    data.for_each_run(range, [&](const Rows& run, std::size_t first, std::uint64_t global) {
      for (std::size_t i = 0; i < run.count; ++i) {
        const auto add = [&, row = scramble(global + i + 1)](std::uint64_t column, float value) {
          sum += scramble(row + (column << 32 | std::bit_cast<std::uint32_t>(value)));
        };
        run.for_each(i, 0, kWeight, add);
        add(kLabel, data.labels[first + i]);
        add(kWeight, data.weight(first + i));
      }
    });
    total += sum;
  });
  return total;
}

}  // namespace treering
