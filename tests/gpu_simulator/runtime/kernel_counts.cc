// The counts for each kernel, as control.h offers them.

#include "gpu_simulator/runtime/machine.h"

namespace gpu_simulator {
namespace {

void add(Traffic& sum, const Traffic& more) {
  sum.requests += more.requests;
  sum.useful_bytes += more.useful_bytes;
  sum.sectors += more.sectors;
  sum.distinct_bytes += more.distinct_bytes;
  sum.distinct_sectors += more.distinct_sectors;
}

void add(Atomics& sum, const Atomics& more) {
  sum.requests += more.requests;
  sum.operations += more.operations;
  sum.address_conflicts += more.address_conflicts;
  sum.bank_conflicts += more.bank_conflicts;
}

void add(KernelCounts& sum, const KernelCounts& more) {
  sum.launches += more.launches;
  sum.warp_instructions += more.warp_instructions;
  sum.thread_instructions += more.thread_instructions;
  add(sum.loads, more.loads);
  add(sum.stores, more.stores);
  add(sum.shared_atomics, more.shared_atomics);
  add(sum.global_atomics, more.global_atomics);
  sum.double_operations += more.double_operations;
  sum.double_divisions += more.double_divisions;
}

std::string describe(const Traffic& traffic) {
  return fmt::format("{} bytes in {} sectors ({} in {} distinct)", traffic.useful_bytes,
                     traffic.sectors, traffic.distinct_bytes, traffic.distinct_sectors);
}

}  // namespace

void count_kernels(bool on) {
  with_machine([&](Machine& machine) {
    machine.counts_kernels = on;
    if (on) machine.kernel_counts.clear();
  });
}

std::map<std::string, KernelCounts> kernel_counts() {
  std::map<std::string, KernelCounts> counts;
  with_machine([&](Machine& machine) { counts = machine.kernel_counts; });
  return counts;
}

KernelCounts kernel_counts(std::string_view prefix) {
  KernelCounts sum;
  for (const auto& [name, counts] : kernel_counts()) {
    if (name.starts_with(prefix)) add(sum, counts);
  }
  return sum;
}

std::string describe_kernel_counts() {
  std::string text;
  for (const auto& [name, counts] : kernel_counts()) {
    text += fmt::format(
        "{:.80}: {} launches, {} warp and {} thread instructions\n"
        "  loads: {}\n  stores: {}\n"
        "  atomics: {} shared ({} bank conflicts), {} global ({} address conflicts)\n"
        "  double precision: {} operations ({} divisions)\n",
        name, counts.launches, counts.warp_instructions, counts.thread_instructions,
        describe(counts.loads), describe(counts.stores), counts.shared_atomics.operations,
        counts.shared_atomics.bank_conflicts, counts.global_atomics.operations,
        counts.global_atomics.address_conflicts, counts.double_operations, counts.double_divisions);
  }
  return text;
}

}  // namespace gpu_simulator
