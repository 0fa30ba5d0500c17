#include "base/value_passes.h"

#include <vector>

#include "base/device_values.h"

namespace treering {
namespace {

constexpr std::size_t kValuesPerTask = 1U << 17;

// Runs `pass` on blocks of the values in parallel, and returns each block's result.
template <class Pass>
auto by_task(std::span<const float> values, ThreadPool& pool, Pass pass) {
  std::vector<decltype(pass(values))> results(divide_up(values.size(), kValuesPerTask));
  pool.run_ranges(values.size(), kValuesPerTask, [&](Range range, std::size_t /*thread*/) {
    results[range.begin / kValuesPerTask] = pass(values.subspan(range.begin, range.size()));
  });
  return results;
}

}  // namespace

ValueSummary summarise(std::span<const float> values) {
  ValueSummary summary;
  for (const float value : values) summary.add(value);
  return summary;
}

ValueSummary summarise(const SharedValues& values, ThreadPool& pool) {
  if (const DeviceValues* const on_device = values.on_device()) return on_device->summary();
  const auto pass = [](std::span<const float> some) { return summarise(some); };
  ValueSummary summary;
  for (const ValueSummary& part : by_task(values, pool, pass)) summary.add(part);
  return summary;
}

ExactSum sum_exactly(const SharedValues& values, ThreadPool& pool) {
  if (const DeviceValues* const on_device = values.on_device()) return on_device->sum();
  const auto pass = [](std::span<const float> some) {
    ExactSum sum;
    for (const float value : some) sum.add(value);
    sum.carry();
    return sum;
  };
  ExactSum sum;
  for (const ExactSum& part : by_task(values, pool, pass)) sum += part;
  return sum;
}

}  // namespace treering
