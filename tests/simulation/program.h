#pragma once

#include <cstdint>
#include <vector>

namespace treering::simulation {

// Set-up calls, a load, and steps of calls with a checkpoint after all but the last. Every result
// depends on all earlier ones, and on the local state of every rank.
struct Program {
  std::size_t workers = 2;
  std::size_t set_up_calls = 0;
  std::size_t steps = 1;
  std::size_t calls_in_step = 1;
  bool has_local = false;
  bool shrinks = false;  // if so, it keeps only a count of rounds, as the trainer keeps records

  struct State {
    std::uint64_t set_up = 0;
    std::uint64_t global = 0;
    std::uint64_t local = 0;
  };

  std::size_t calls() const { return set_up_calls + steps * calls_in_step; }

  static std::uint64_t input(const State& state, std::size_t rank) {
    return (state.set_up * 3 + state.global * 5 + state.local * 7 + 1) * (2 * rank + 1);
  }

  void take(State& state, std::size_t rank, std::size_t call, std::uint64_t result) const {
    if (call < set_up_calls) {
      state.set_up = state.set_up * 31 + result;
      return;
    }
    state.global = state.global * 31 + (result ^ result >> 17);
    if (has_local) state.local = state.local * 17 + result + rank;
  }

  // Without any fault or recovery.
  std::vector<std::uint64_t> results() const {
    std::vector<State> states(workers);
    std::vector<std::uint64_t> all(calls());
    for (std::size_t call = 0; call < all.size(); ++call) {
      for (std::size_t rank = 0; rank < workers; ++rank) all[call] += input(states[rank], rank);
      for (std::size_t rank = 0; rank < workers; ++rank) take(states[rank], rank, call, all[call]);
    }
    return all;
  }
};

}  // namespace treering::simulation
