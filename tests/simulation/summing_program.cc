#include "collective/replay.h"
#include "programs.h"

namespace treering::simulation {
namespace {

constexpr double kLongestStep = 0.3;
constexpr std::uint64_t kLogLimit = 1U << 20;

struct State {
  std::uint64_t set_up = 0;
  std::uint64_t global = 0;
  std::uint64_t local = 0;

  std::uint64_t input(std::size_t rank) const {
    return (set_up * 3 + global * 5 + local * 7 + 1) * (2 * rank + 1);
  }

  void take(const Summing& shape, std::size_t rank, std::size_t call, std::uint64_t result) {
    if (call < shape.set_up_calls) {
      set_up = set_up * 31 + result;
      return;
    }
    global = global * 31 + (result ^ result >> 17);
    if (shape.has_local_state) local = local * 17 + result + rank;
  }
};

// Without any network, fault or recovery.
std::vector<std::uint64_t> results_of(const Summing& shape) {
  std::vector<State> states(shape.workers);
  std::vector<std::uint64_t> all(shape.set_up_calls + shape.steps * shape.calls_in_step);
  for (std::size_t call = 0; call < all.size(); ++call) {
    for (std::size_t rank = 0; rank < shape.workers; ++rank) all[call] += states[rank].input(rank);
    for (std::size_t rank = 0; rank < shape.workers; ++rank)
      states[rank].take(shape, rank, call, all[call]);
  }
  return all;
}

}  // namespace

Process::Program summing_program(const Summing& shape) {
  return [shape, expected = results_of(shape)](Session& session, Process& process) {
    Replay replay(session, kLogLimit);
    const std::size_t rank = replay.seat().rank;
    State state;
    const auto sum = [&](std::size_t call) {
      std::uint64_t value = state.input(rank);
      const auto bytes = std::as_writable_bytes(std::span(&value, 1));
      replay.allreduce(bytes.data(), bytes, sum_of<std::uint64_t>(),
                       [&] { process.compute(kLongestStep); });
      if (value != expected[call]) throw Violation(fmt::format("call {} gave a wrong sum", call));
      state.take(shape, rank, call, value);
    };
    for (std::size_t call = 0; call < shape.set_up_calls; ++call) sum(call);
    if (const Checkpoint* const last = replay.load()) {
      state.global = decode<std::uint64_t>(last->global);
      if (shape.has_local_state) state.local = decode<std::uint64_t>(last->locals.at(0));
    }
    for (std::size_t step = replay.version(); step < shape.steps; ++step) {
      for (std::size_t call = 0; call < shape.calls_in_step; ++call)
        sum(shape.set_up_calls + step * shape.calls_in_step + call);
      if (step + 1 == shape.steps) break;
      const Bytes local = encode(state.local);
      replay.checkpoint(encode(state.global),
                        shape.has_local_state ? std::optional(std::span(local)) : std::nullopt);
    }
    replay.finalize();
  };
}

}  // namespace treering::simulation
