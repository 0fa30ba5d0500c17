// How a training outlives all of its workers, by way of the job's archive.

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "collective/job_facts.h"
#include "train/driver.h"

namespace treering {

// A supervisor keeps the rounds itself.
bool Driver::uses_archive() const {
  return session_->keeps_archive() && !options_.is_supervised && !options_.is_stepwise;
}

// The workers may have loaded a model that the job itself saved. The command then goes back to
// where the job started. A script goes on from that model, since it may have set its rounds and its
// parameters by it.
void Driver::follow_archived_start(Group& group) {
  if (front_->has_callbacks()) return;
  const JobFacts facts(*session_, session_->call_name());
  if (rewind(facts.settle(group, "starts", first_starts_, [&] { return start_points(); }), end_))
    return;
  refuse(
      "the model to start from has changed since the job started\n  next: leave it unchanged while "
      "a job runs");
}

void Driver::resume_from_archive(Group& group, std::size_t index) {
  FoldState& fold = folds_[index];
  const std::string name = fmt::format("{}/{}", session_->call_name(), index);
  require_first_rows(group, name, fold);
  if (!fold.archive) fold.archive.emplace(*session_, name, fold.identity.value());
  Trainer& trainer = fold.trainer.value();
  // Nothing shows whether a custom metric is the one that gave the archive's scores.
  if (fold.custom_metric && session_->is_repeating_call()) session_->note_other_calls();
  const bool has_survivor = group.allreduce_value(finished_, max_of<std::size_t>()) > 0;
  if (has_survivor || (fold.custom_metric && session_->makes_other_calls())) return;
  trainer.catch_up(group);  // so that the rounds of any rank's checkpoint come first
  std::optional<SavedRun> saved = fold.archive->load();
  if (!saved || saved->records.size() <= trainer.records().size()) return;
  std::ranges::copy(trainer.records(), saved->records.begin());
  trainer.restore(std::move(saved->header.plan));
  trainer.restore(std::move(saved->records), std::move(saved->header.custom_names));
}

// Collective. Returns true if the next round, which came from the archive, had the parameters and
// gradients that it would get now. If not, it belongs to another of the program's trainings, and is
// dropped with all later ones.
bool Driver::keeps_archived_round(Group& team) {
  const bool is_doubtful = session_->is_repeating_call() || session_->makes_other_calls();
  bool fits = true;
  for (FoldState& fold : folds_) {
    Trainer& trainer = fold.trainer.value();
    fits = trainer.repeats_gradients(team, finished_).value_or(!is_doubtful) && fits &&
           trainer.records()[finished_].changed_params == trainer.changed_params();
  }
  if (fits) return true;
  session_->note_other_calls();
  for (FoldState& fold : folds_) fold.trainer.value().drop_rounds_from(finished_);
  return false;
}

// A script that starts from the top may skip the trainings whose results it has saved, so that a
// later one takes their place in its calls. Only a training that was under way must be the same.
void Driver::require_first_rows(Group& group, const std::string& name, FoldState& fold) {
  const std::vector<Setting> now = fingerprints(fold);
  std::vector<Setting> settings = fold.trainer.value().first_params();
  for (const StartPoint& start : start_points()) settings.push_back(start.identity);
  const JobFacts facts(*session_, fmt::format("{}/{:x}", name, checksum(encode(settings))));
  facts.recall(group, "rows", fold.first_rows);
  const bool is_other = fold.first_rows != now;
  if (is_other && session_->is_repeating_call()) session_->note_other_calls();
  const bool may_differ =
      group.allreduce_value(session_->makes_other_calls() ? 1 : 0, max_of<int>()) > 0;
  if (may_differ) session_->note_other_calls();
  if (fold.first_rows && is_other && !may_differ) {
    const auto at =
        static_cast<std::size_t>(std::ranges::mismatch(now, *fold.first_rows).in1 - now.begin());
    const std::size_t set = std::clamp<std::size_t>(at, 1, fold.set_names.size()) - 1;
    const std::vector<std::string> paths = fold.source->paths();
    refuse(
        "the set {} has other {} than the job started with{}\n  next: leave the data unchanged "
        "while a job runs, and have every start of a program make the same rows",
        quote(fold.set_names[set]), at == 0 ? "columns or categories" : "rows",
        paths.empty() ? "" : fmt::format("; the job reads {}", fmt::join(paths, ", ")));
  }
  facts.keep("rows", fold.first_rows.emplace(now));
}

}  // namespace treering
