// The C++ library leaves the thread's current device as it found it.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

#include "gpu_simulator/control.h"
#include "treering/train.h"

namespace treering {
namespace {

int current_device() {
  int number = -1;
  cudaGetDevice(&number);
  return number;
}

Matrix rows() {
  std::vector<float> values(50);
  std::iota(values.begin(), values.end(), 0.0F);
  return Matrix::dense(values, 1).set_labels(values);
}

Booster train_on_second_gpu(const Training& training) {
  return train({{"device", "cuda:1"}, {"max_depth", "2"}}, rows(), training);
}

// It puts the first device back for the other tests.
class CurrentDevice : public testing::Test {
 protected:
  void TearDown() override { cudaSetDevice(0); }
};

TEST_F(CurrentDevice, UsingOneGpuOpensNoOther) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // which starts a new process
  const auto exit_with_open_devices = [] {
    train_on_second_gpu({.rounds = 1}).predict(rows(), {.device = "cuda:1"});
    std::_Exit(100 * current_device() + static_cast<int>(gpu_simulator::counters().open_devices));
  };
  EXPECT_EXIT(exit_with_open_devices(), testing::ExitedWithCode(0b10), "");
}

TEST_F(CurrentDevice, IsTheCallersAfterEachCallAndDestructor) {
  cudaSetDevice(3);
  {
    const Booster model = train_on_second_gpu({.rounds = 1});
    EXPECT_EQ(current_device(), 3);
    model.predict(rows(), {.device = "cuda:2"});
    EXPECT_EQ(current_device(), 3);
    cudaSetDevice(0);
  }
  EXPECT_EQ(current_device(), 0);
}

TEST_F(CurrentDevice, IsTheCallersInCallbacksWhichMayChangeIt) {
  cudaSetDevice(3);
  std::vector<int> seen;
  train_on_second_gpu({.rounds = 2,
                       .validation = {{"all", rows()}},
                       .objective =
                           [&](auto /*margins*/, auto gradients, auto hessians) {
                             seen.push_back(current_device());
                             std::ranges::fill(gradients, 1.0F);
                             std::ranges::fill(hessians, 1.0F);
                           },
                       .metric = Training::Metric{"device",
                                                  [&](auto... /*unused*/) {
                                                    seen.push_back(current_device());
                                                    return 0.0;
                                                  }},
                       .after_round =
                           [&](auto... /*unused*/) {
                             seen.push_back(current_device());
                             cudaSetDevice(2);
                             return false;
                           }});
  EXPECT_EQ(seen, (std::vector{3, 3, 3, 2, 2, 2}));
  EXPECT_EQ(current_device(), 2);
}

TEST_F(CurrentDevice, IsTheCallersAfterAnError) {
  cudaSetDevice(3);
  const auto not_finite = [](auto /*margins*/, auto gradients, auto /*hessians*/) {
    std::ranges::fill(gradients, std::numeric_limits<float>::quiet_NaN());
  };
  EXPECT_THROW(train_on_second_gpu({.objective = not_finite}), Error);
  EXPECT_EQ(current_device(), 3);
}

}  // namespace
}  // namespace treering
