// The passes over arrays on a GPU, against the same passes on the host.

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/device_values.h"
#include "base/value_passes.h"
#include "dataset/device_rows.h"
#include "dataset/fingerprint.h"
#include "dataset/views.h"
#include "gpu/class_arrays.h"
#include "gpu/device_array.h"
#include "gpu_support.h"
#include "learn/objectives/base_score.h"
#include "unit/support.h"

namespace treering {
namespace {

using gpu::DeviceArray;
using Floats = std::vector<float>;

template <class T>
DeviceArray on_gpu(const std::vector<T>& values, const std::vector<std::size_t>& shape,
                   gpu::NumberType type = gpu::NumberType::kFloat32) {
  DeviceArray array = gpu::allocate_array(0, type, shape);
  gpu::copy_bytes(0, array.data, values.data(), values.size() * sizeof(T));
  return array;
}

template <class T = float>
std::vector<T> on_host(const DeviceArray& array) {
  std::vector<T> values(array.size());
  gpu::copy_bytes(0, values.data(), array.data, values.size() * sizeof(T));
  return values;
}

// Halves from -1 to 3, and some missing.
Floats random_values(std::size_t count, bool with_missing = true) {
  std::mt19937 random(static_cast<std::uint32_t>(count));
  Floats values(count);
  for (float& value : values) {
    const auto drawn = static_cast<float>(random() % (with_missing ? 10 : 9));
    value = drawn == 9 ? kMissing : drawn / 2 - 1;
  }
  return values;
}

Dataset set_of(Piece piece) {
  Dataset data;
  piece.first_row = 5'000'000'000;
  data.add(std::move(piece));
  return data;
}

// As the host reads them, with -9 for a missing value.
Floats cells_of(const Piece& piece, Range features) {
  Floats cells(piece.rows.count * features.size(), -9);
  set_of(piece).for_each_value({0, piece.rows.count}, features,
                               [&](std::size_t row, std::size_t feature, float value) {
                                 cells.at(row * features.size() + feature - features.begin) = value;
                               });
  return cells;
}

// The widths lie on both sides of a block's threads, and the long one takes several blocks.
class GpuRowsOfShape : public testing::TestWithParam<std::pair<std::size_t, std::size_t>> {
 protected:
  std::size_t rows_ = GetParam().first;
  std::size_t width_ = GetParam().second;
  Floats values_ = random_values(rows_ * width_);
  Piece host_{.rows = {rows_, values_.data(), width_}};
  Piece device_ = gpu::device_piece(on_gpu(values_, {rows_, width_}));
  ThreadPool pool_{2};
};

TEST_P(GpuRowsOfShape, HaveTheHostsSummariesAndCodes) {
  const auto summaries = device_.on_device()->summarise({0, width_});
  std::vector<std::size_t> limits(width_);
  for (std::size_t i = 0; i < width_; ++i) limits[i] = (i + 3) % 4;
  const auto codes = device_.on_device()->find_codes(limits);
  for (std::size_t feature = 0; feature < width_; ++feature) {
    ValueSummary expected;
    std::vector<bool> seen(limits[feature]);
    for (std::size_t row = 0; row < rows_; ++row) {
      const float value = values_[row * width_ + feature];
      expected.add(value);
      if (value >= 0 && value < static_cast<float>(seen.size()))
        seen[static_cast<std::size_t>(value)] = true;
    }
    ASSERT_EQ(std::memcmp(&summaries[feature], &expected, sizeof expected), 0) << feature;
    ASSERT_EQ(codes[feature], seen) << feature;
  }
}

TEST_P(GpuRowsOfShape, HaveTheHostsFingerprint) {
  Dataset host = set_of(host_);
  Dataset device = set_of(device_);
  EXPECT_EQ(fingerprint(device, pool_), fingerprint(host, pool_));
  host.labels = random_values(2 * rows_, false);
  host.weights = device.weights = random_values(rows_, false);
  host.query_starts = device.query_starts = {0, static_cast<std::uint32_t>(rows_)};
  device.labels = gpu::device_values(on_gpu(host.labels.get(), {2, rows_}).transposed());
  EXPECT_EQ(fingerprint(device, pool_), fingerprint(host, pool_));
}

TEST_P(GpuRowsOfShape, AreReadRecodedAndChosenAsOnTheHost) {
  const Range all{0, width_};
  const Range last{width_ - 1, width_};
  EXPECT_EQ(cells_of(device_, last), cells_of(host_, last));
  const auto recoding = std::make_shared<Recoding>(Recoding{static_cast<std::uint32_t>(width_), 1});
  recoding->sources.resize(width_);
  std::iota(recoding->sources.rbegin(), recoding->sources.rend(), 0U);
  recoding->maps.push_back({0, {7, 8, 9}, {-1, 1, 2.5}});
  if (width_ > 2) recoding->maps.push_back({2, {5, kMissing, 4}});
  const Piece recoded = recoded_piece(device_, recoding);
  EXPECT_NE(recoded.on_device(), nullptr);
  EXPECT_EQ(cells_of(recoded, all), cells_of(recoded_piece(host_, recoding), all));

  Dataset host = set_of(host_);
  Dataset device = set_of(device_);
  host.add(recoded_piece(host_, recoding));
  device.add(recoded);
  std::vector<std::uint32_t> chosen(43);
  for (std::size_t i = 0; i < chosen.size(); ++i)
    chosen[i] = static_cast<std::uint32_t>(i * i * 31 % (2 * rows_));
  EXPECT_EQ(cells_of(chosen_piece(device, width_, chosen), all),
            cells_of(chosen_piece(host, width_, chosen), all));
}

INSTANTIATE_TEST_SUITE_P(, GpuRowsOfShape,
                         testing::Values(std::pair(1, 1), std::pair(4501, 1), std::pair(333, 28),
                                         std::pair(9, 256), std::pair(17, 301)));

TEST(GpuLabels, GiveTheHostsSumsAndBaseScores) {
  constexpr std::size_t kRows = 2500;
  std::mt19937 random(3);
  Floats labels(kRows);
  Floats weights(kRows);
  for (std::size_t row = 0; row < kRows; ++row) {
    labels[row] = static_cast<float>(random() % 3);
    weights[row] =
        std::ldexp(static_cast<float>(random() % 1000), static_cast<int>(random() % 60) - 30);
  }
  ThreadPool pool(2);
  TrainingData host{{}, {set_of({.rows = {.count = kRows}})}};
  TrainingData device = host;
  host.sets[0].labels = labels;
  host.sets[0].weights = weights;
  device.sets[0].labels = gpu::device_values(on_gpu(labels, {kRows}));
  device.sets[0].weights = gpu::device_values(on_gpu(weights, {kRows}));
  const double weight = sum_exactly(weights, pool).value();
  EXPECT_EQ(sum_exactly(device.sets[0].weights, pool).value(), weight);
  const SetTotals totals{kRows, weight, fixed_point_scale(summarise(weights).highest(), kRows)};
  for (const char* objective : {"reg:squarederror", "multi:softprob", "reg:absoluteerror",
                                "reg:pseudohubererror", "reg:quantileerror"}) {
    Params params;
    params.set("objective", objective);
    params.set("quantile_alpha", "0.4");
    run_job(1, [&](Group& group) {
      EXPECT_EQ(fit_base_score(group, params, device, totals, pool),
                fit_base_score(group, params, host, totals, pool))
          << objective;
    });
  }
}

TEST(GpuClasses, AreFoundAndPicked) {
  const std::vector<std::int16_t> labels = {7, -2, 7, 300};
  const DeviceArray given = on_gpu(labels, {4}, gpu::NumberType::kInt16);
  EXPECT_EQ(gpu::distinct_whole_numbers(given, 303), (Floats{-2, 7, 300}));
  EXPECT_EQ(gpu::distinct_whole_numbers(given, 302), std::nullopt);

  const DeviceArray scores = on_gpu(Floats{0, 1, 1, 0.5, 0.25, 0.75}, {2, 3});
  EXPECT_EQ(on_host<std::int16_t>(gpu::likeliest_classes(scores, given)),
            (std::vector<std::int16_t>{-2, 7}));
  EXPECT_EQ(on_host<std::int16_t>(gpu::classes_by_threshold(scores, 0.5, given)),
            (std::vector<std::int16_t>{7, -2, -2, 7, 7, -2}));
  EXPECT_EQ(on_host(gpu::class_probabilities(on_gpu(Floats{0, 2}, {2}), LinkFunction::kSigmoid)),
            (Floats{0.5, 0.5, 1 - sigmoid(2), sigmoid(2)}));
}

}  // namespace
}  // namespace treering
