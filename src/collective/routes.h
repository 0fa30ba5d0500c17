#pragma once

// The ways to reduce a buffer, as lists of steps, and the choice between them. No I/O.
//
// A buffer is cut into one share for each rank. A route is one rank's part in a reduce-scatter.
// Taken backwards it is an allgather, and both together are an allreduce. Costs are for one of the
// two, with p ranks and n bytes.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/range.h"

namespace treering {

enum class Algorithm : std::uint8_t {
  kRing,     // p - 1 steps, n(p - 1)/p bytes
  kHalving,  // log2(p) steps, n(p - 1)/p bytes; one more step of n if p is no power of two
  // A ring within each machine, and then one of the above between machines. Only n bytes leave a
  // machine, however many workers it has and however they are numbered.
  kTwoLevelRing,
  kTwoLevelHalving,
};
inline constexpr std::array kAlgorithms = {Algorithm::kRing, Algorithm::kHalving,
                                           Algorithm::kTwoLevelRing, Algorithm::kTwoLevelHalving};

std::string_view name_of(Algorithm algorithm);

// Sends some shares while it receives others. A side with no shares does not take place.
struct Step {
  std::size_t to = 0;
  Range out;
  std::size_t from = 0;
  Range in;
  bool final = false;  // the shares are complete, and replace those of the receiver
};

struct Route {
  std::vector<Step> steps;
  std::size_t share = 0;  // that this rank ends up with
};

// Which ranks share a machine.
class Topology {
 public:
  explicit Topology(std::span<const std::uint64_t> machine_of_rank);

  bool is_one_machine() const { return machines_.size() == 1; }
  // Whether two levels would be any different from one.
  bool has_two_levels() const { return machines_.size() > 1 && machines_.size() < size_; }

  Route route(Algorithm algorithm, std::size_t rank) const;

  // The quickest, by latency plus bytes over bandwidth. If the order of the operands can change the
  // result, as with floats, it goes by the sizes alone: where a worker runs must not change a bit.
  Algorithm choose(std::size_t bytes, bool order_matters) const;

 private:
  std::size_t size_;
  std::vector<std::vector<std::size_t>> machines_;  // the ranks of each
  std::size_t fewest_ = SIZE_MAX;                   // on one machine
  std::size_t most_ = 0;
};

}  // namespace treering
