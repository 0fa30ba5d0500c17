// Stand-ins for everything that cuda/ implements, in a build without nvcc.

#include "gpu/backend.h"

#include "base/error.h"
#include "gpu/class_arrays.h"
#include "gpu/device_array.h"
#include "gpu/job_allreduce.h"
#include "gpu/predictor.h"

namespace treering::gpu {
namespace {

constexpr const char* kAbsent = "this build has no CUDA";

[[noreturn]] void refuse_arrays() {
  refuse(
      "an array is on a GPU, but this build has no CUDA\n  next: copy the array to the host, or "
      "install a build with CUDA");
}

}  // namespace

Inventory find_gpus() { return {.problem = kAbsent}; }

std::string load_nccl() { return kAbsent; }

constexpr const char* kNoCuda = "no CUDA";
constexpr const char* kUnknown = "not looked for";

std::string describe_build() { return kNoCuda; }
std::string describe_driver() { return kUnknown; }
std::string describe_nccl() { return kUnknown; }

std::unique_ptr<Backend> open_gpus(const std::vector<GpuInfo>& /*gpus*/, const Tuning& /*tuning*/) {
  throw Error(kAbsent);
}

DeviceArray allocate_array(int /*device*/, NumberType /*type*/,
                           const std::vector<std::size_t>& /*shape*/) {
  refuse_arrays();
}

int device_holding(const void* /*address*/) { refuse_arrays(); }

void wait_for_producer(int /*device*/, const std::function<std::uintptr_t()>& /*produce*/) {
  refuse_arrays();
}

void copy_bytes(int /*device*/, void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) {
  refuse_arrays();
}

DeviceArray join_columns(std::span<const DeviceArray> /*blocks*/, const Recoding& /*recoding*/,
                         ArrayOrder /*order*/) {
  refuse_arrays();
}

DeviceArray join_rows(std::span<const DeviceArray> /*parts*/, ArrayOrder /*order*/,
                      std::optional<std::span<const std::uint32_t>> /*chosen*/) {
  refuse_arrays();
}

Piece device_piece(const DeviceArray& /*rows*/) { refuse_arrays(); }

SharedValues device_values(const DeviceArray& /*values*/) { refuse_arrays(); }

std::optional<std::vector<float>> distinct_whole_numbers(const DeviceArray& /*values*/,
                                                         std::size_t /*widest*/) {
  refuse_arrays();
}

DeviceArray class_probabilities(const DeviceArray& /*scores*/, LinkFunction /*link*/) {
  refuse_arrays();
}

DeviceArray likeliest_classes(const DeviceArray& /*scores*/, const DeviceArray& /*classes*/) {
  refuse_arrays();
}

DeviceArray classes_by_threshold(const DeviceArray& /*scores*/, float /*threshold*/,
                                 const DeviceArray& /*classes*/) {
  refuse_arrays();
}

std::unique_ptr<JobAllreduce> make_job_allreduce(const std::vector<GpuStream>& /*streams*/) {
  refuse("allreduce was given buffers on a GPU, but {}", kAbsent);
}

std::unique_ptr<Predictor> score_predictor(const PredictorSetup& /*setup*/,
                                           std::span<const Tree> /*trees*/,
                                           const OutputRule& /*rule*/) {
  throw Error(kAbsent);
}

std::unique_ptr<Predictor> leaf_predictor(const PredictorSetup& /*setup*/,
                                          std::span<const Tree> /*trees*/) {
  throw Error(kAbsent);
}

std::unique_ptr<Predictor> shap_predictor(const PredictorSetup& /*setup*/,
                                          const shap::Plan& /*plan*/) {
  throw Error(kAbsent);
}

DeviceArray allocate_results(int /*device*/, std::size_t /*rows*/, std::size_t /*width*/) {
  throw Error(kAbsent);
}

}  // namespace treering::gpu
