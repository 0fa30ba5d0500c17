#pragma once

// Brings batches of rows to a model on a GPU, and their results back. A batch that is on the GPU,
// and whose results stay there, is one chunk unless it needs scratch space. Other batches are cut
// into chunks that take turns on two streams, so that copies overlap the kernels.

#include <functional>
#include <memory>

#include "gpu/cuda/memory.h"
#include "gpu/kernels/views.h"
#include "gpu/predictor.h"

namespace treering::gpu {

// A model's tables on one GPU, and the kernels that use them.
class ResidentModel {
 public:
  virtual ~ResidentModel() = default;

  // The number of results for each row.
  virtual std::size_t width() const = 0;
  virtual std::size_t scratch_per_row() const = 0;
  virtual std::size_t scratch_bytes(const GpuSize& /*size*/, std::size_t rows) const {
    return rows * scratch_per_row();
  }

  virtual void predict(cudaStream_t stream, const GpuSize& size, const RawRows& rows,
                       const BaseMargins& base, std::byte* scratch, float* out) const = 0;
};

// Uploads a model. It is called with the model's device current.
using ModelLoader = std::function<std::unique_ptr<ResidentModel>(DeviceMemory&, Uploader&)>;

std::unique_ptr<Predictor> make_pipeline(const PredictorSetup& setup, const ModelLoader& load);

}  // namespace treering::gpu
