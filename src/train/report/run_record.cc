#include "train/report/run_record.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/importance.h"

namespace treering {
namespace {

constexpr std::size_t kEventsShown = 3;

template <class Value>
double mean_of_survivors(const std::vector<RankRecord>& ranks, Value value) {
  std::uint64_t most = 0;
  for (const RankRecord& rank : ranks) most = std::max(most, rank.time.round_count);
  double sum = 0;
  double count = 0;
  for (const RankRecord& rank : ranks) {
    if (rank.time.round_count < most) continue;
    sum += value(rank);
    ++count;
  }
  return sum / count;
}

std::string phases_text(const std::vector<double>& seconds) {
  constexpr auto kTraining = static_cast<std::size_t>(Phase::kTraining);
  std::vector<std::string> stages;
  std::vector<std::string> steps;
  for (std::size_t i = 0; i < kStagesAndSteps; ++i) {
    if (seconds[i] <= 0) continue;
    if (i <= kTraining) {
      stages.push_back(fmt::format("{} {:.2f} s", kPhaseNames.at(i), seconds[i]));
    } else if (const double percent = 100 * seconds[i] / seconds[kTraining]; percent >= 0.5) {
      steps.push_back(fmt::format("{} {:.0f}%", kPhaseNames.at(i), percent));
    }
  }
  return fmt::format("time: {}{}{}", fmt::join(stages, ", "),
                     steps.empty() ? "" : "\n  training: ", fmt::join(steps, ", "));
}

}  // namespace

std::string RankRecord::name() const { return fmt::format("rank {} on {}", task, host); }

double RankRecord::seconds_per_round() const {
  return time.round_count == 0 ? 0 : time.own_seconds / static_cast<double>(time.round_count);
}

void RunRecord::describe_model(const Model& model) {
  if (const auto best = model.attributes.find("best_iteration"); best != model.attributes.end())
    best_round = parse_as<std::uint64_t>(best->second);
  features = model.schema.features;
  for (const auto& [feature, gain] : ranked_importance(model.trees, Importance::kTotalGain))
    importance.push_back({model.schema.name_of(feature), gain});
}

void RunRecord::add_earlier_attempts(double before,
                                     const std::vector<std::pair<double, std::string>>& earlier) {
  const auto delay = [before](auto& spans) {
    for (auto& span : spans) {
      span.begin += before;
      span.end += before;
    }
  };
  for (RankRecord& rank : ranks) {
    delay(rank.time.stages);
    delay(rank.time.steps);
    delay(rank.time.rounds);
  }
  seconds += before;
  for (message::Fault& fault : faults.first) fault.seconds += before;
  for (auto at = faults.first.begin(); const auto& [when, cause] : earlier)
    at = faults.first.insert(at, {when, kAnyTask, cause}) + 1;
  faults.count += earlier.size();
  restarts += static_cast<std::uint32_t>(earlier.size());
}

std::vector<double> RunRecord::seconds_by_phase() const {
  std::vector<double> means(kPhaseNames.size());
  for (std::size_t i = 0; i < means.size(); ++i)
    means[i] =
        mean_of_survivors(ranks, [i](const RankRecord& of) { return of.time.seconds.at(i); });
  return means;
}

double RunRecord::seconds_waited() const {
  return mean_of_survivors(ranks, [](const RankRecord& rank) { return rank.waited; });
}

const RankRecord& RunRecord::slowest() const {
  return *std::ranges::max_element(ranks, {}, &RankRecord::seconds_per_round);
}

std::string describe(const message::Fault& fault) {
  if (fault.task == kAnyTask) return fault.cause;
  return fmt::format("rank {}: {}", fault.task, fault.cause);
}

std::string closing_summary(const RunRecord& run) {
  std::string text = phases_text(run.seconds_by_phase());
  if (run.ranks.size() > 1) {
    text += fmt::format("\n  waiting for peers: {:.2f} s of that", run.seconds_waited());
    if (const RankRecord& slowest = run.slowest(); slowest.time.round_count > 0) {
      double fastest = slowest.seconds_per_round();
      for (const RankRecord& rank : run.ranks) {
        if (rank.time.round_count > 0) fastest = std::min(fastest, rank.seconds_per_round());
      }
      text += fmt::format("\n  slowest: {}, {:.1f} ms a round (the fastest took {:.1f})",
                          slowest.name(), 1e3 * slowest.seconds_per_round(), 1e3 * fastest);
    }
  }
  if (run.moves.count > 0) text += fmt::format("\n  moves of rows: {}", run.moves.count);
  for (std::size_t i = 0; i < std::min(run.moves.first.size(), kEventsShown); ++i) {
    const RowMove& move = run.moves.first[i];
    text += fmt::format("\n    at {:.1f} s, {}", move.seconds, on_one_line(describe(move)));
  }
  if (run.ranks.size() == 1 && run.faults.count == 0) return text;
  text += fmt::format("\n  faults survived: {}", run.faults.count);
  for (std::size_t i = 0; i < std::min(run.faults.first.size(), kEventsShown); ++i) {
    const message::Fault& fault = run.faults.first[i];
    text += fmt::format("\n    at {:.1f} s, {}", fault.seconds, on_one_line(describe(fault)));
  }
  return text;
}

}  // namespace treering
