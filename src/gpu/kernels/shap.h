#pragma once

// SHAP values, by the arithmetic in serve/host/shap_walk.h. They have the CPU's bits, whatever the
// batch and the GPU.

#include "gpu/kernels/check.h"
#include "gpu/kernels/views.h"
#include "serve/host/shap_walk.h"

namespace treering::gpu {

// A shap::Plan in device memory.
struct ShapTables {
  shap::Layout layout;
  bool approximate = false;
  std::uint32_t levels = 0;
  std::size_t walk_count = 0;
  const std::uint32_t* used = nullptr;
  const shap::Output* outputs = nullptr;
  const shap::Walk* walks = nullptr;
  const std::uint32_t* categories = nullptr;
  const shap::Step* steps = nullptr;
  const shap::Blend* blends = nullptr;
  const shap::MeanNode* nodes = nullptr;
};

// Lets the kernels use all the shared memory of the current device.
void prepare_shap_kernels();

// The part of the scratch space that grows with the rows. Rows times this must be below 2^32.
std::size_t shap_bytes_per_row(const ShapTables& tables);
std::size_t shap_scratch_bytes(const GpuSize& size, const ShapTables& tables, std::size_t rows);

// Writes what Explainer::explain writes.
void explain_rows(cudaStream_t stream, const GpuSize& size, const ShapTables& tables,
                  const RawRows& rows, const BaseMargins& base, std::byte* scratch, float* out);

}  // namespace treering::gpu
