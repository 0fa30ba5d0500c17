// The trainer's shared arithmetic, and the integer and float operations under it, give the host's
// bits in a kernel.

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>

#include "base/random.h"
#include "gpu_simulator/tests/device_array.h"
#include "learn/metrics/losses.h"
#include "learn/tree/split_rule.h"

namespace gpu_simulator {
namespace {

using namespace treering;
using Results = std::array<std::uint64_t, 24>;

constexpr std::uint64_t bits(float x) { return std::bit_cast<std::uint32_t>(x); }
constexpr std::uint64_t bits(double x) { return std::bit_cast<std::uint64_t>(x); }

// From -scale to scale.
constexpr float uniform(RandomKey key, float scale) {
  return static_cast<float>(static_cast<std::int32_t>(key.bits())) * 0x1p-31F * scale;
}

// Of any finite magnitude, subnormals included.
constexpr float any_float(RandomKey key) {
  const auto word = static_cast<std::uint32_t>(key.bits());
  return std::bit_cast<float>((word >> 23 & 255) == 255 ? word & 0x807FFFFF : word);
}

struct Gradients {
  constexpr Results operator()(RandomKey key) const {
    std::array<float, 3> margins = {uniform(key[0], 100), uniform(key[1], 5), uniform(key[2], 1)};
    std::array<float, 3> shares{};
    const Scores<float> scores = {shares.data(), 1, 3, 1};
    softmax({margins.data(), 1, 3, 1}, scores);
    const float label = key[3].chance(0.3F) ? 1 : 0;
    const GradientPair pair = row_gradient(Form::kLogistic, {}, {sigmoid(margins[1]), label, 0, 0},
                                           1 + uniform(key[4], 1));
    const auto loss = [&](Metric metric) {
      return bits(row_loss({metric}, {}, scores.view(), 0, {shares[0], label, 0, 0}, 1));
    };
    // Not fixed_point_scale, which is for the host: in a kernel, nvcc makes std::bit_width 0.
    const auto scale = static_cast<double>(std::uint64_t{1} << (30 + key[5].bits() % 20));
    const GradientSum sum = GradientScale{scale, scale}.to_fixed_point(pair);
    return {bits(exact_exp(margins[0])),
            bits(exact_log(1e-300 + magnitude(any_float(key[6])))),
            bits(shares[0]),
            bits(shares[2]),
            bits(pair.gradient),
            bits(pair.hessian),
            static_cast<std::uint64_t>(sum.gradient),
            static_cast<std::uint64_t>(sum.hessian),
            loss(Metric::kLogloss),
            loss(Metric::kMlogloss),
            loss(Metric::kMerror),
            order_key(margins[0])};
  }
};

struct Splits {
  SplitRule rule;

  constexpr Results operator()(RandomKey key) const {
    const auto sum = [&](int i) {
      return GradientSum{static_cast<std::int64_t>(key[i].bits()) >> 4,
                         static_cast<std::int64_t>(key[i + 1].bits() >> 5)};
    };
    Candidate best;
    for (std::uint32_t i = 0; i < 4; ++i) rule.consider({sum(2 * i), 0, i}, sum(8) + sum(10), best);
    return {bits(rule.weight(sum(0))), bits(rule.score(sum(0))), bits(best.score), best.feature};
  }
};

template <class T>
struct Integers {
  constexpr Results operator()(RandomKey key) const {
    using Unsigned = std::make_unsigned_t<T>;
    const auto a = static_cast<T>(key[0].bits());
    const auto b = static_cast<T>(static_cast<T>(key[1].bits()) >> key[2].bits() % (8 * sizeof a));
    const int shift = static_cast<int>(key[3].bits() % (8 * sizeof a));
    const auto ua = static_cast<Unsigned>(a);
    const bool divides = b != 0 && b != static_cast<T>(-1);
    const auto wide = [](auto x) { return static_cast<std::uint64_t>(x); };
    return {wide(divides ? a / b : 0),
            wide(divides ? a % b : 0),
            wide(a / 7),
            wide(a >> shift),
            wide(ua) << shift,
            wide(a) * wide(b),
            wide(smaller(a, b)),
            wide(larger(a, b)),
            wide(static_cast<std::int8_t>(a)),
            wide(static_cast<std::uint16_t>(a >> 3)),
            wide(std::rotl(ua, shift)),
            wide(static_cast<unsigned __int128>(wide(a)) * wide(b) >> 64),
            wide((static_cast<__int128>(a) + b) >> 1),
            bits(static_cast<float>(a)),
            bits(static_cast<double>(a))};
  }
};

struct Floats {
  __host__ __device__ Results operator()(RandomKey key) const {
    const float a = any_float(key[0]);
    const float b = any_float(key[1]);
    const float c = uniform(key[2], 1000);
    const double wide = double{a} * b;
    return {bits(a + b),
            bits(a * b),
            bits(a / b),
            bits(1 / a),
            bits(sqrtf(fabsf(a))),
            bits(fmaf(a, c, b)),
            bits(fminf(a, b)),
            bits(fmax(wide, 0.5)),
            bits(copysignf(a, b)),
            bits(static_cast<float>(wide)),
            bits(wide / c),
            bits(sqrt(fabs(wide))),
            bits(floorf(c)),
            bits(ceil(double{c})),
            bits(rintf(floorf(c) / 2)),
            static_cast<std::uint64_t>(static_cast<std::int32_t>(c)),
            static_cast<std::uint64_t>(fabs(double{c}) * 1e15)};
  }
};

template <class Formula>
__global__ void evaluate(Formula formula, Results* out) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index] = formula(RandomKey(index));
}

template <class Formula>
void expect_the_hosts_bits(Formula formula) {
  constexpr unsigned kBlocks = 100;
  constexpr unsigned kThreads = 100;
  const DeviceArray<Results> out(kBlocks * kThreads);
  evaluate<<<kBlocks, kThreads>>>(formula, out.data());
  const std::vector<Results> results = out.read();
  for (unsigned i = 0; i < results.size(); ++i) ASSERT_EQ(results[i], formula(RandomKey(i))) << i;
}

TEST(Arithmetic, GradientsAndLosses) { expect_the_hosts_bits(Gradients{}); }

TEST(Arithmetic, Splits) {
  expect_the_hosts_bits(Splits{{.gradient_unit = 0x1p-50, .hessian_unit = 0x1p-52, .limits = {}}});
  expect_the_hosts_bits(Splits{{0.3, 7, 2, 1.5, 4, 64, 0x1p-50, 0x1p-52, true, {-0.5, 1}, 1}});
}

TEST(Arithmetic, Integers) {
  expect_the_hosts_bits(Integers<std::int16_t>{});
  expect_the_hosts_bits(Integers<std::uint16_t>{});
  expect_the_hosts_bits(Integers<std::int32_t>{});
  expect_the_hosts_bits(Integers<std::uint32_t>{});
  expect_the_hosts_bits(Integers<std::int64_t>{});
  expect_the_hosts_bits(Integers<std::uint64_t>{});
}

TEST(Arithmetic, Floats) { expect_the_hosts_bits(Floats{}); }

}  // namespace
}  // namespace gpu_simulator
