// The DeviceValues behind `device_values`.

#include <atomic>
#include <mutex>
#include <utility>

#include "gpu/cuda/array_pass.h"
#include "gpu/device_array.h"
#include "gpu/kernels/inspection.h"
#include "gpu/kernels/label_sums.h"

namespace treering::gpu {
namespace {

class ArrayValues final : public DeviceLabels {
 public:
  explicit ArrayValues(DeviceArray array) : array_(std::move(array)) {}

  int device() const override { return array_.device; }
  const float* values() const override { return static_cast<const float*>(array_.data); }
  std::size_t size() const override { return array_.size(); }

  const std::vector<float>& on_host() const override {
    if (fetched_) return on_host_;
    const std::scoped_lock lock(mutex_);
    if (!fetched_) on_host_ = ArrayPass(device()).fetch(values(), size());
    fetched_ = true;
    return on_host_;
  }

  ValueSummary summary() const override {
    const std::scoped_lock lock(mutex_);
    if (!summary_) {
      ArrayPass pass(device());
      auto* const found = pass.zeros<ValueSummary>(1);
      summarise_columns(pass.stream(), {values(), size()}, found);
      summary_ = pass.fetch(found, 1)[0];
    }
    return summary_.value();
  }

  ExactSum sum() const override { return sum_terms({}, {{values(), size(), 1, size()}})[0]; }

  std::vector<ExactSum> sum_terms(const LabelTerms& terms, const Labels& labels) const override {
    ArrayPass pass(device());
    LabelTerms own = terms;
    if (own.at != nullptr) own.at = pass.upload(std::span(own.at, terms.outputs));
    if (own.loss.spreads != nullptr)
      own.loss.spreads = pass.upload(std::span(own.loss.spreads, terms.outputs));
    auto* const limbs = pass.zeros<ExactSum::Limbs>(terms.sums());
    sum_label_terms(pass.stream(), own, labels, reinterpret_cast<std::int64_t*>(limbs));
    const std::vector<ExactSum::Limbs> sums = pass.fetch(limbs, terms.sums());
    return {sums.begin(), sums.end()};
  }

  std::vector<std::int64_t> weigh_below(std::span<const std::uint32_t> keys, double scale,
                                        const Labels& labels) const override {
    ArrayPass pass(device());
    auto* const sums = pass.zeros<std::int64_t>(keys.size());
    weigh_labels_below(pass.stream(), pass.upload(keys), static_cast<std::uint32_t>(keys.size()),
                       scale, labels, sums);
    return pass.fetch(sums, keys.size());
  }

 private:
  DeviceArray array_;
  mutable std::mutex mutex_;  // for the two that are computed on first use
  mutable std::optional<ValueSummary> summary_;
  mutable std::vector<float> on_host_;
  mutable std::atomic<bool> fetched_ = false;
};

}  // namespace

SharedValues device_values(const DeviceArray& values) {
  if (values.size() == 0) return {};
  return adopt_values(join_rows({&values, 1}, ArrayOrder::kByColumn));
}

SharedValues adopt_values(DeviceArray values) {
  return SharedValues(std::make_shared<ArrayValues>(std::move(values)));
}

}  // namespace treering::gpu
