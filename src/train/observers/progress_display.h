#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "base/progress_bar.h"
#include "base/system.h"
#include "train/observers/observer.h"

namespace treering {

// One progress bar for the job, which rank 0 updates a few times a second.
class ProgressDisplay final : public Observer {
 public:
  // Draws the bar, on any thread. A Progress with no label ends it.
  using Draw = std::function<void(const Progress&)>;

  // Without `draw`, the bar is in the job's terminal, if it has one.
  explicit ProgressDisplay(bool may_stop_early, Draw draw = nullptr)
      : may_stop_early_(may_stop_early), own_draw_(std::move(draw)) {}
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() override;

  void joined(Session& session, const Group& group) override;
  void entered(Phase phase) override;
  void read(const std::string& set, double fraction) override;
  bool after_round(const FinishedRound& round) override;
  void after_training() override;

 private:
  bool is_due();

  const bool may_stop_early_;
  const Draw own_draw_;
  Draw draw_;  // null if this worker shows no bar
  std::mutex mutex_;
  Clock::time_point drawn_;
  double round_seconds_ = 0;  // a moving average
  double rounds_timed_ = 0;
};

}  // namespace treering
