#pragma once

#include <string>
#include <vector>

#include "train/observers/observer.h"

namespace treering {

// Prints each round's scores once for the job, apart from the rounds of earlier jobs. Every rank
// keeps the lines, since any of them may become rank 0.
class RoundLines final : public Observer {
 public:
  void joined(Session& session, const Group& group) override;
  bool after_round(const FinishedRound& round) override;
  void after_training() override { print_new_lines(); }

 private:
  void print_new_lines();

  Session* session_ = nullptr;  // null except on rank 0
  std::vector<std::string> lines_;
  std::size_t stored_rounds_ = 0;
};

}  // namespace treering
