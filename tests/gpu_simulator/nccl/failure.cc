#include "gpu_simulator/nccl/failure.h"

namespace gpu_simulator::nccl {

std::string& last_error() {
  static auto* const message = new std::string;  // static objects' destructors may call NCCL
  return *message;
}

void refuse(ncclResult_t code, const std::string& message) {
  last_error() = message;
  throw Failure{code};
}

}  // namespace gpu_simulator::nccl
