#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/observers/observer.h"
#include "train/report/run_record.h"

namespace treering {

struct RecordPaths {
  std::optional<std::string> report;
  std::optional<std::string> trace;
  std::vector<std::string> kept;  // files, folders and globs that neither may overwrite

  // Refuses a report or a trace that could not be written, or that would overwrite another file.
  void check() const;
};

// Records one worker's times, traffic and scores, and writes the report and the trace.
class Recorder final : public Observer {
 public:
  Recorder(RecordPaths paths, bool writes) : paths_(std::move(paths)), writes_(writes) {}

  Timeline& timeline() { return timeline_; }
  const std::vector<Curve>& curves() const { return curves_; }

  void joined(Session& session, const Group& group) override;
  void entered(Phase phase) override { timeline_.enter(phase); }
  bool after_round(const FinishedRound& round) override;
  void recorded(const RunRecord& run) override;

  // The group has lost a worker or a link.
  void broke(const Group& group) { start_recovery(group.traffic()); }

  // Counts the traffic of a group that has ended.
  void add_traffic(const Traffic& traffic);

  // Collective, and a barrier. Adds this worker's times to `own`, and returns those of all ranks.
  std::vector<RankRecord> gather(RankRecord own, Group& group);

 private:
  void start_recovery(const Traffic& traffic);
  void write(const std::string& kind, const std::string& path,
             const std::function<std::string()>& text);

  RecordPaths paths_;
  bool writes_;
  Session* session_ = nullptr;
  Timeline timeline_;
  std::vector<Curve> curves_;
  Traffic earlier_;                  // in groups that have ended
  std::optional<Traffic> gathered_;  // of a group that may yet break in its last barrier
};

// The page if `path` ends in .html, and otherwise JSON.
std::string report_for(const std::string& path, const RunRecord& run);

// For a file that a job writes at its end. At the start of the job, `check` refuses a path that
// cannot be written. After a fault it only warns, since the job has rounds to lose by then.
void check_output_early(Session& session, const Group& group, const std::function<void()>& check);

}  // namespace treering
