#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/system.h"
#include "gpu/tuning.h"
#include "unit/support.h"

namespace treering {

// Hardware is fast enough for more seeds and more rows: this many times as many.
inline std::uint32_t effort() {
  return static_cast<std::uint32_t>(
      std::stoi(environment_variable("TREERING_TEST_EFFORT").value_or("1")));
}

// Sets TREERING_GPU_TUNING while it lives.
class TuningScope {
 public:
  explicit TuningScope(const gpu::Tuning& tuning) {
    const std::string text = fmt::format(
        "upload_bytes={},shared_bytes={},memory_bytes={},long_column={}", tuning.upload_bytes,
        tuning.shared_bytes, tuning.memory_bytes, tuning.long_column);
    ::setenv("TREERING_GPU_TUNING", text.c_str(), 1);
  }
  TuningScope(const TuningScope&) = delete;
  TuningScope& operator=(const TuningScope&) = delete;
  ~TuningScope() { ::unsetenv("TREERING_GPU_TUNING"); }
};

// Runs a test once for each transport.
class OverEachTransport : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { ::setenv("TREERING_TRANSPORT", nccl() ? "auto" : "tcp", 1); }
  void TearDown() override { ::unsetenv("TREERING_TRANSPORT"); }

  static bool nccl() { return GetParam() == "nccl"; }
};

inline auto each_transport() { return testing::Values("nccl", "tcp"); }
inline std::string transport_name(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace treering
