// Keeps a plan for SHAP values on a GPU, for the kernels in kernels/shap.cu.

#include "gpu/cuda/batch_pipeline.h"
#include "gpu/kernels/shap.h"

namespace treering::gpu {
namespace {

class ResidentShap final : public ResidentModel {
 public:
  ResidentShap(const shap::Plan& plan, DeviceMemory& memory, Uploader& uploader)
      : tables_{plan.layout, plan.approximate, plan.levels, plan.walks.size()} {
    memory.plan_copy(tables_.used, plan.used);
    memory.plan_copy(tables_.outputs, plan.outputs);
    memory.plan_copy(tables_.walks, plan.walks);
    memory.plan_copy(tables_.categories, plan.categories);
    memory.plan_copy(tables_.steps, plan.steps);
    memory.plan_copy(tables_.blends, plan.blends);
    memory.plan_copy(tables_.nodes, plan.nodes);
    memory.allocate(uploader);
  }

  std::size_t width() const override { return tables_.layout.outputs * tables_.layout.results(); }
  std::size_t scratch_per_row() const override { return shap_bytes_per_row(tables_); }
  std::size_t scratch_bytes(const GpuSize& size, std::size_t rows) const override {
    return shap_scratch_bytes(size, tables_, rows);
  }

  void predict(cudaStream_t stream, const GpuSize& size, const RawRows& rows,
               const BaseMargins& base, std::byte* scratch, float* out) const override {
    explain_rows(stream, size, tables_, rows, base, scratch, out);
  }

 private:
  ShapTables tables_;
};

}  // namespace

std::unique_ptr<Predictor> shap_predictor(const PredictorSetup& setup, const shap::Plan& plan) {
  return make_pipeline(setup, [&](DeviceMemory& memory, Uploader& uploader) {
    prepare_shap_kernels();
    return std::make_unique<ResidentShap>(plan, memory, uploader);
  });
}

}  // namespace treering::gpu
