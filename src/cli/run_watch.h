#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "collective/session.h"
#include "learn/trainer.h"
#include "train/report/run_record.h"

namespace treering {

// Follows one worker's training, for the progress bar, `treering status` and the report.
class RunWatch {
 public:
  RunWatch(Session& session, const Schedule& schedule, bool quiet, bool traced)
      : session_(session), schedule_(schedule), quiet_(quiet), traced_(traced) {}
  RunWatch(const RunWatch&) = delete;
  RunWatch& operator=(const RunWatch&) = delete;
  ~RunWatch() { set_bottom_line(""); }

  Timeline& timeline() { return timeline_; }

  void joined(const Group& group);
  void broke(const Group& group) { recover_after(group.traffic()); }

  // Reading or binning. Either is part of a recovery, once one has begun.
  void prepare(Phase phase);
  // From any thread.
  void read(const std::string& set, double fraction);

  // Collective. Adds one round.
  void boost(Trainer& trainer, Group& group);

  // Collective, and a barrier. Completes `own` with its times, and returns those of all ranks.
  std::vector<RankRecord> gather(RankRecord own, Group& group);

 private:
  void recover_after(const Traffic& traffic);
  bool bar_is_due();
  void show_round(const Trainer& trainer);

  Session& session_;
  const Schedule& schedule_;
  const bool quiet_;
  const bool traced_;
  Timeline timeline_;
  Traffic earlier_;                  // in groups that broke
  std::optional<Traffic> gathered_;  // of a group that may yet break in its last barrier
  bool shows_bar_ = false;
  std::mutex mutex_;
  Clock::time_point shown_;
  double round_seconds_ = 0;  // a mean in which recent rounds count most
  double rounds_timed_ = 0;
};

}  // namespace treering
