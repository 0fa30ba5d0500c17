// Rows that a GPU keeps go back from its bins to values, and must train as they did before.

#include "unit/moved_rows.h"

#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "gpu_support.h"

namespace treering {
namespace {

TEST(GpuMovedRows, ChangeNoByteOfTheModel) {
  for (std::uint32_t seed = 0; seed < 30 * effort(); ++seed) {
    Problem problem(seed, 40 + seed % 100 * 25);
    problem.rounds = 2;
    if (seed % 3 == 0) problem.params.max_bin = 1000;
    const auto share = [&] { return problem.share({0, problem.rows()}, seed % 2 == 0); };
    const bool streams = seed % 5 < 2;
    const TuningScope scope({.memory_bytes = streams ? 1000 : SIZE_MAX});
    ThreadPool pool(2);
    Group alone;
    gpu::WorkerGpus gpus({.wanted = true, .count = 1});
    gpus.place(alone);
    ASSERT_EQ(gpus.count(), 1U) << gpus.warning();
    Trainer on_gpu(problem.params, {}, share(), gpus.device(pool), pool);
    Trainer on_cpu(problem.params, {}, share(), cpu_device(pool, choose_kernels()), pool);
    const auto connection = gpus.connect(alone);
    ASSERT_TRUE(train_while_moving_rows(on_gpu, alone, problem, seed + 1) ==
                train_while_moving_rows(on_cpu, alone, problem, 0))
        << "seed " << seed;
    EXPECT_EQ(gpus.streaming_notice().empty(), !streams);
  }
}

}  // namespace
}  // namespace treering
