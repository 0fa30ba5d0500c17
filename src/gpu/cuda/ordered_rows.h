#pragma once

#include <optional>
#include <span>
#include <vector>

#include "gpu/cuda/memory.h"
#include "gpu/kernels/ranking.h"
#include "learn/device.h"

namespace treering::gpu {

// What one GPU keeps in order to sort its rows: each set's queries, the working memory, and that of
// a ranking objective. It takes no memory if neither the objective nor a metric needs an order.
class OrderedRows {
 public:
  // Plans its memory. `load` follows for each set when that is allocated.
  OrderedRows(const DeviceSetup& setup, std::span<const Range> ranges, DeviceMemory& memory);
  void load(std::size_t set, const float* labels);

  // Without queries, a set is one query if this GPU holds all of it.
  const Queries& queries(std::size_t set) const { return sets_[set].queries; }
  const OrderSpace& space() const { return space_; }
  QueryRatio* ratios() const { return ratios_; }  // one for each query of any set

  // Grows the working memory, for rows that are gathered from other GPUs.
  void make_room(std::uint32_t rows);

  // The result is valid until the working memory is next used.
  OrderedQueries order(const Queries& queries, Predictions predictions, const float* labels) const;

  void queue_gradients(const GradientInputs& inputs, Scores<const float> margins, Labels labels,
                       GradientPair* out, GradientPair* largest);

 private:
  struct Set {
    Queries queries;
    std::vector<std::uint32_t> starts;
  };

  void plan_queries(Set& set, const Dataset& data, Range range);
  void plan_pairs(const Dataset& data, Range range);
  // Calls `take(pointer, count)` for each array of the working memory.
  template <class Take>
  void size_space(std::uint32_t rows, Take take);

  Stream stream_;
  DeviceMemory& memory_;
  const Params& params_;
  std::vector<Set> sets_;
  bool needs_sums_;
  std::uint32_t room_ = 0;  // the rows that `space_` can sort
  OrderSpace space_;
  QueryRatio* ratios_ = nullptr;

  PairSpace pairs_;
  std::vector<float> discounts_;
  std::vector<std::uint64_t> first_rows_;
  // The length that `pairs_.ideals` were found for. It may change between rounds.
  std::optional<std::uint32_t> ideal_length_;
};

}  // namespace treering::gpu
