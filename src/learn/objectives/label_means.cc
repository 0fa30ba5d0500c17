#include "learn/objectives/label_means.h"

#include "learn/metrics/scored_sets.h"

namespace treering {
namespace {

std::vector<ExactSum> sum_on_host(const LabelTerms& terms, const Dataset& data, ThreadPool& pool) {
  constexpr std::size_t kRowsPerTask = 1U << 16;
  const Labels labels = labels_of(data);
  const std::size_t visits = terms.kind == LabelTerms::Kind::kClass ? 1 : terms.outputs;
  std::vector<ExactSum> sums(terms.sums());
  std::vector by_thread(pool.size(), sums);
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range rows, std::size_t thread) {
    ExactSum* const own = by_thread[thread].data();
    const LabelTerms copy = terms;  // a local copy, which stores to the sums cannot alias
    for (std::size_t k = 0; k < visits; ++k) {
      for (std::size_t row = rows.begin; row < rows.end; ++row)
        copy.visit(labels, row, k, [&](std::size_t sum, double term) { own[sum].add(term); });
    }
  });
  for (std::vector<ExactSum>& own : by_thread) {
    for (std::size_t k = 0; k < sums.size(); ++k) {
      own[k].carry();
      sums[k] += own[k];
    }
  }
  return sums;
}

}  // namespace

const DeviceLabels* device_that_sums(const Dataset& data) {
  const auto* const labels = dynamic_cast<const DeviceLabels*>(data.labels.on_device());
  if (labels == nullptr || data.weights.empty()) return labels;
  const DeviceValues* const weights = data.weights.on_device();
  return weights != nullptr && weights->device() == labels->device() ? labels : nullptr;
}

Labels labels_on_device(const Dataset& data) {
  return {{data.labels.on_device()->values(), data.rows(), data.targets, data.rows()},
          data.weights.empty() ? nullptr : data.weights.on_device()->values()};
}

std::vector<double> mean_terms(const DistributedSet& set, const LabelTerms& terms) {
  const auto& [group, data, totals, pool] = set;
  const DeviceLabels* const device = device_that_sums(data);
  std::vector<ExactSum> sums = device != nullptr ? device->sum_terms(terms, labels_on_device(data))
                                                 : sum_on_host(terms, data, pool);
  group.allreduce(sums, sum_of<ExactSum>());
  std::vector<double> means(sums.size());
  for (std::size_t k = 0; k < sums.size(); ++k) means[k] = sums[k].value() / totals.weight;
  return means;
}

}  // namespace treering
