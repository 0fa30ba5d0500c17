#pragma once

// The facts about a finished training, and the summary, reports and trace that are made from them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/setting.h"
#include "learn/timeline.h"
#include "model/model.h"
#include "net/messages.h"
#include "train/balance/row_move.h"

namespace treering {

// One rank's measurements. If it was replaced, they cover only its latest process.
struct RankRecord {
  std::uint32_t task = 0;
  std::string host;
  std::string devices;
  std::uint64_t threads = 0;
  std::string simd;
  std::uint64_t gpus = 0;
  std::uint64_t rows = 0;  // at the end
  bool is_aside = false;
  double waited = 0;
  std::uint64_t bytes_sent = 0;
  Timeline::Record time;

  std::string name() const;
  // Returns the mean time of a round without waiting for peers, or 0 if the rank trained no round.
  double seconds_per_round() const;

  auto fields() {
    return std::tie(task, host, devices, threads, simd, gpus, rows, is_aside, waited, bytes_sent,
                    time);
  }
};

struct Curve {
  std::string set;
  std::string metric;
  std::vector<double> scores;  // by round
};

struct FeatureGain {
  std::string name;
  double gain = 0;
};

struct RunRecord {
  std::string model_path;  // empty if the caller saves the model itself
  std::string model_sha256;
  std::uint64_t rounds = 0;
  std::uint64_t first_round = 0;
  std::uint64_t resumed_from = 0;
  std::optional<std::uint64_t> best_round;
  std::uint64_t rows = 0;
  std::uint32_t features = 0;
  std::uint32_t restarts = 0;
  std::string transport;
  double seconds = 0;
  std::vector<Setting> parameters;
  std::vector<Setting> fingerprints;  // "columns", and then each set by name
  std::vector<Curve> curves;
  std::vector<FeatureGain> importance;  // in descending order
  message::Faults faults;
  RowMoves moves;
  std::vector<RankRecord> ranks;

  // Sets the best round, the features and their importance.
  void describe_model(const Model& model);

  // For a job that a supervisor began `before` seconds into the training, after these faults. Each
  // has its time and its cause.
  void add_earlier_attempts(double before,
                            const std::vector<std::pair<double, std::string>>& earlier);

  // These two are means over the ranks that trained the most rounds, so replacements are left out.
  std::vector<double> seconds_by_phase() const;
  double seconds_waited() const;
  const RankRecord& slowest() const;
};

// Returns a line such as "rank 2: it was killed by signal 9".
std::string describe(const message::Fault& fault);

// Returns a few lines about time and faults, for the end of the log.
std::string closing_summary(const RunRecord& run);

std::string report_json(const RunRecord& run);

// Returns a self-contained page with no scripts.
std::string report_html(const RunRecord& run);

// Returns the trace in the Trace Event Format, which Perfetto and Chrome open.
std::string trace_json(const RunRecord& run);

}  // namespace treering
