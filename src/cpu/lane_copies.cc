#include "cpu/lane_copies.h"

#include <algorithm>

namespace treering {
namespace {

// Copying costs about one pass over the rows, so a lane needs more use than that to get a copy, and
// far more use than a lane whose copy it evicts.
constexpr double kLeastUseToCopy = 2;
constexpr double kLeadToEvict = 6;
constexpr double kDecayPerTree = 0.97;
constexpr std::size_t kRowsPerTask = 1U << 16;

}  // namespace

LaneCopies::LaneCopies(const BinnedMatrix& matrix, ThreadPool& pool)
    : matrix_(matrix), pool_(pool), lanes_(matrix.lanes()) {}

void LaneCopies::start_tree() {
  for (Lane& lane : lanes_) lane.use *= kDecayPerTree;
}

void LaneCopies::note_use(std::size_t lane, std::size_t rows) {
  Lane& used = lanes_[lane];
  used.use += static_cast<double>(rows) / static_cast<double>(matrix_.rows());
  if (!used.copy.empty() || used.use < kLeastUseToCopy) return;
  Buffer<std::uint8_t> copy;  // stored only when it is complete, since filling may be interrupted
  if (copied_.size() >= matrix_.affordable_columns()) {
    const auto least =
        std::ranges::min_element(copied_, {}, [&](std::size_t i) { return lanes_[i].use; });
    if (used.use < lanes_[*least].use + kLeadToEvict) return;
    copy.swap(lanes_[*least].copy);
    copied_.erase(least);
  }
  copy.resize(matrix_.rows());
  pool_.run_ranges(matrix_.rows(), kRowsPerTask,
                   [from = matrix_.codes(lane), to = copy.data()](Range range, std::size_t) {
                     for (std::size_t row = range.begin; row < range.end; ++row)
                       to[row] = from.first[row * from.stride];
                   });
  used.copy = std::move(copy);
  copied_.push_back(lane);
}

BinnedMatrix::Codes LaneCopies::codes(std::size_t lane) const {
  const Buffer<std::uint8_t>& copy = lanes_[lane].copy;
  return copy.empty() ? matrix_.codes(lane) : BinnedMatrix::Codes{copy.data(), 1};
}

}  // namespace treering
