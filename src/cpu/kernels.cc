#include "cpu/kernels.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "learn/tree/column_search.h"
#include "learn/tree/score_bound.h"

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace treering::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "cpu/histogram_kernels.inc"
#include "cpu/partition_kernels.inc"
#include "cpu/row_kernels.inc"
#include "cpu/search_kernels.inc"

Kernels make_kernels() {
  return {"",         gradients, sum_gradients,  add_losses, add_dense,
          add_sparse, subtract,  search_numbers, partition};
}

}  // namespace
}  // namespace treering::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace treering {
namespace {

// Returns the Highway targets that this processor supports. We avoid hwy::SupportedTargets, since
// its shared library would replace another package's copy in the same process.
std::int64_t supported_targets() {
#if HWY_ARCH_X86
  const bool sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("pclmul") &&
                    __builtin_cpu_supports("aes");
  const bool avx2 = sse4 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
                    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  return (sse4 ? HWY_SSE4 : 0) | (avx2 ? HWY_AVX2 : 0) | (avx512 ? HWY_AVX3 : 0);
#elif HWY_ARCH_ARM_A64
  return (::getauxval(AT_HWCAP) & HWCAP_AES) != 0 ? HWY_NEON : 0;
#else
  return 0;
#endif
}

}  // namespace

std::vector<Kernels> available_kernels() {
  std::vector<Kernels> available;
  const auto offer = [&](std::string_view name, Kernels (*make)(), bool supported) {
    if (make != nullptr && supported) available.emplace_back(make()).name = name;
  };
  const std::int64_t targets = supported_targets();
  offer("avx512", HWY_CHOOSE_AVX3(make_kernels), (targets & HWY_AVX3) != 0);
  offer("avx2", HWY_CHOOSE_AVX2(make_kernels), (targets & HWY_AVX2) != 0);
  offer("sse4", HWY_CHOOSE_SSE4(make_kernels), (targets & HWY_SSE4) != 0);
  offer("neon", HWY_CHOOSE_NEON(make_kernels), (targets & HWY_NEON) != 0);
  offer("baseline", &HWY_STATIC_DISPATCH(make_kernels), true);
  return available;
}

Kernels choose_kernels() {
  const auto wanted = environment_variable("TREERING_SIMD");
  std::vector<std::string> names;
  for (const Kernels& kernels : available_kernels()) {
    if (!wanted || kernels.name == *wanted) return kernels;
    names.emplace_back(kernels.name);
  }
  refuse("TREERING_SIMD is {}, but this processor has {}", quote(wanted.value_or("")),
         quote_list(names));
}

}  // namespace treering
#endif
