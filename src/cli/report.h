#pragma once

#include <cstdint>
#include <string>

#include "collective/session.h"
#include "gpu/worker_gpus.h"
#include "learn/trainer.h"

namespace treering {

// What rank 0 knows of a finished run.
struct RunFacts {
  const Trainer& trainer;
  const Params& params;
  const Session& session;
  const gpu::WorkerGpus& gpus;
  std::vector<std::uint64_t> rows_by_rank;
  std::uint32_t features = 0;
  std::string model_sha256;
  std::string_view simd;
  std::size_t threads = 0;
  std::uint64_t resumed_from = 0;
};

std::string report_json(const RunFacts& facts);

}  // namespace treering
