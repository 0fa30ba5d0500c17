#include "train/observers/round_lines.h"

#include <fmt/format.h>

#include <algorithm>

namespace treering {

void RoundLines::joined(Session& session, const Group& group) {
  session_ = group.rank() == 0 ? &session : nullptr;
}

bool RoundLines::after_round(const FinishedRound& round) {
  std::string& line = lines_.emplace_back(fmt::format("[{}]", round.number));
  for (const SetScore& score : round.scores[0])
    line += fmt::format("\t{}:{:.5f}", round.name_of(score), score.value);
  if (round.origin == FinishedRound::Origin::kStored) stored_rounds_ = lines_.size();
  print_new_lines();
  return false;
}

void RoundLines::print_new_lines() {
  if (session_ == nullptr) return;
  for (std::size_t index = std::max<std::size_t>(session_->next_line(), stored_rounds_);
       index < lines_.size(); ++index)
    session_->print_line(index, lines_[index]);
}

}  // namespace treering
