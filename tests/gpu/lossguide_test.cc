// A GPU speculates as far as it can under lossguide, and one process on the CPU not at all. So the
// GPU is shown trees with splits that are never committed, and with leaves that are searched twice.

#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "gpu_support.h"
#include "learn/trainer.h"
#include "model/model_file.h"
#include "unit/problem.h"

namespace treering {
namespace {

// Returns the model and the last round's scores. `counts` are each worker's GPUs.
std::string train_on(const Problem& problem, const std::vector<std::int32_t>& counts) {
  std::string outcome;
  run_job(counts.size(), [&](Group& group) {
    const std::int32_t count = counts[group.rank()];
    ThreadPool pool(1);
    gpu::WorkerGpus gpus({.wanted = true, .count = count});
    gpus.place(group);
    if (gpus.count() != static_cast<std::size_t>(count)) throw Error(gpus.warning());
    Trainer trainer(problem.params, {},
                    problem.share(part_of(problem.rows(), group.size(), group.rank())),
                    count > 0 ? gpus.device(pool) : cpu_device(pool, choose_kernels()), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    while (trainer.records().size() < problem.rounds) trainer.boost(group);
    if (group.rank() == 0) {
      const Model model = model_of(trainer);
      EXPECT_EQ(model.trees[0].nodes.size(), 2 * problem.params.max_leaves - 1);
      outcome = to_json(model);
      const std::span<const RoundRecord> records = trainer.records();
      for (const double score : records.back().scores) outcome += fmt::format(" {}", score);
    }
    group.barrier();
  });
  return outcome;
}

// Random columns of all kinds, and many more splits to choose from than max_leaves allows.
Problem crowded_problem(std::uint32_t seed, float colsample_bynode) {
  while (Problem(seed, 0).schema.features < 9) seed += 4;
  Problem problem(seed, 1500 * std::size_t{effort()});
  problem.rounds = 2;
  problem.params = {.max_depth = 0,
                    .max_bin = 32,
                    .max_leaves = 32,
                    .grow_policy = GrowPolicy::kLossguide,
                    .subsample = seed % 2 == 0 ? 1 : 0.7F,
                    .colsample_bynode = colsample_bynode};
  return problem;
}

TEST(GpuLossguide, GivesTheBytesOfTheCpuThatDoesNotSpeculate) {
  for (const std::uint32_t seed : {1000U, 1001U, 1002U, 1003U}) {
    for (const float colsample_bynode : {1.0F, 0.7F}) {
      const Problem problem = crowded_problem(seed, colsample_bynode);
      EXPECT_TRUE(train_on(problem, {1}) == train_on(problem, {0}))
          << "seed " << seed << ", " << colsample_bynode;
    }
  }
}

TEST(GpuLossguide, MakesACpuWorkerInTheSameJobSpeculateAsFar) {
  for (const float colsample_bynode : {1.0F, 0.7F}) {
    const Problem problem = crowded_problem(1001, colsample_bynode);
    EXPECT_TRUE(train_on(problem, {0, 1}) == train_on(problem, {0})) << colsample_bynode;
  }
}

}  // namespace
}  // namespace treering
