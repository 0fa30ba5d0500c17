#include "train/report/recorder.h"

#include <algorithm>

#include "base/text.h"
#include "io/file.h"
#include "io/file_list.h"

namespace treering {
namespace {

// Every rank receives the steps of all ranks, at about 50 bytes each.
constexpr std::size_t kStepsInTrace = 250'000;

}  // namespace

std::string report_for(const std::string& path, const RunRecord& run) {
  const std::string name = lower_case(path);
  return name.ends_with(".html") || name.ends_with(".htm") ? report_html(run) : report_json(run);
}

void RecordPaths::check() const {
  for (const auto& path : {report, trace}) {
    if (!path) continue;
    check_writable(*path);
    check_apart(*path, kept);
  }
  if (report && trace && would_list(*report, *trace))
    refuse("the trace {} would overwrite the report; give each its own file", *trace);
}

void check_output_early(Session& session, const Group& group, const std::function<void()>& check) {
  try {
    check();
  } catch (const InputError& error) {
    if (group.generation() <= 1) throw;
    session.notice("outputs", fmt::format("warning: {}", error.what()));
  }
}

void Recorder::joined(Session& session, const Group& group) {
  session_ = &session;
  if (const auto last = std::exchange(gathered_, std::nullopt)) start_recovery(*last);
  if (paths_.trace) timeline_.keep_steps(kStepsInTrace / group.size());
  if (writes_ && group.rank() == 0) check_output_early(session, group, [&] { paths_.check(); });
}

void Recorder::add_traffic(const Traffic& traffic) {
  earlier_.bytes_sent += traffic.bytes_sent;
  earlier_.seconds_waited += traffic.seconds_waited;
}

void Recorder::start_recovery(const Traffic& traffic) {
  gathered_.reset();
  add_traffic(traffic);
  timeline_.enter(Phase::kRecovering);
}

bool Recorder::after_round(const FinishedRound& round) {
  for (std::size_t i = 0; const auto& [set, metric, value] : round.scores[0]) {
    if (i == curves_.size()) curves_.push_back({round.set_names[set], metric});
    curves_[i++].scores.push_back(value);
  }
  return false;
}

std::vector<RankRecord> Recorder::gather(RankRecord own, Group& group) {
  own.waited = earlier_.seconds_waited + group.traffic().seconds_waited;
  own.bytes_sent = earlier_.bytes_sent + group.traffic().bytes_sent;
  own.time = timeline_.record(session_->job_seconds());
  std::vector<RankRecord> all = group.allgather_values(own);
  gathered_ = group.traffic();
  return all;
}

void Recorder::recorded(const RunRecord& run) {
  if (!writes_) return;
  if (const auto& path = paths_.report)
    write("report", *path, [&] { return report_for(*path, run); });
  if (!paths_.trace) return;
  write("trace", *paths_.trace, [&] { return trace_json(run); });
  if (std::ranges::any_of(run.ranks, [](const RankRecord& rank) { return rank.time.cut_short; }))
    session_->notice("trace",
                     "the trace has the steps of the first rounds only, as there are too many");
}

// A failure only warns, since the model is finished and worth more than its report.
void Recorder::write(const std::string& kind, const std::string& path,
                     const std::function<std::string()>& text) {
  try {
    write_file(path, text());
  } catch (const std::exception& error) {
    session_->notice(kind,
                     fmt::format("warning: there is no {}: {}", kind, describe(error).message));
  }
}

}  // namespace treering
