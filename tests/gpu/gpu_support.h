#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "base/system.h"
#include "unit/support.h"

namespace treering {

// Hardware is fast enough for more seeds and more rows: this many times as many.
inline std::uint32_t effort() {
  return static_cast<std::uint32_t>(
      std::stoi(environment_variable("TREERING_TEST_EFFORT").value_or("1")));
}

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
