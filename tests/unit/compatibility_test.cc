#include "gpu/compatibility.h"

#include <gtest/gtest.h>

namespace treering::gpu {
namespace {

DeviceCode shipped() { return {{75, 80, 90, 100, 120}, {90}, 13010}; }

TEST(DeviceCode, MachineCodeServesItsMajorVersionWithAnyDriver) {
  for (const int capability : {75, 80, 86, 89, 90, 100, 103, 120, 121}) {
    EXPECT_EQ(shipped().obstacle("GPU", capability, 13000), "") << capability;
  }
  EXPECT_EQ(shipped().describe(),
            "CUDA 13.1, for sm_75 sm_80 sm_90 sm_100 sm_120, with PTX for sm_90 and later");
}

TEST(DeviceCode, PtxNeedsADriverAsNewAsTheCompiler) {
  EXPECT_EQ(shipped().obstacle("Thor", 110, 13010), "");
  EXPECT_EQ(shipped().obstacle("Thor", 110, 13000),
            "the NVIDIA driver cannot compile this build's kernels for the Thor (it has CUDA 13.0, "
            "and they are of 13.1; update the driver, or build with "
            "-DCMAKE_CUDA_ARCHITECTURES=110)");
}

TEST(DeviceCode, AdvisesOnlyABuildThatCanBeMade) {
  const DeviceCode without_ptx{{86, 90}, {}, 13000};
  for (const int capability : {75, 80, 100}) {
    EXPECT_TRUE(without_ptx.obstacle("GPU", capability, 13000)
                    .ends_with("ARCHITECTURES=" + std::to_string(capability) + ")"));
  }
  const std::string advice = shipped().obstacle("V100", 70, 13000);
  EXPECT_TRUE(advice.starts_with("the V100 is too old")) << advice;
  EXPECT_EQ(advice.find("CMAKE"), std::string::npos);
}

}  // namespace
}  // namespace treering::gpu
