#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "learn/round_record.h"

namespace treering {

// The name, in a run's identity, of the digest of the model that the run adds its rounds to.
inline constexpr std::string_view kStartModelSetting = "the start model's sha256";

// What all rounds of a run have in common.
struct RunHeader {
  std::vector<Setting> identity;  // what another run must share with this one to resume from it
  TrainingPlan plan;
  std::vector<std::string> custom_names;  // of a custom metric's scores; known after round one

  auto fields() { return std::tie(identity, plan, custom_names); }
};

struct SavedRun {
  RunHeader header;
  std::vector<RoundRecord> records;
  bool may_have_run_away = false;  // see resume.cc

  auto fields() { return std::tie(header, records, may_have_run_away); }
};

// One worker's use of a place where rounds outlive the job. Every worker holds every round, so any
// of them can save at the last moment, but only the leader saves as training goes on.
class RoundStore {
 public:
  // Stores report with this what they can go on from, such as a round that could not be written.
  // They call it within `load`, `append` and `flush`. One warning of each topic is enough.
  using Warn = std::function<void(const std::string& topic, const std::string& text)>;

  virtual ~RoundStore() = default;

  // Refuses a store that another job is using, or that can neither take rounds nor offer any. All
  // workers of a job give the same `job`, and so do their replacements. It may be called again.
  virtual void claim(std::uint64_t job) = 0;

  // The longest run of rounds that is whole. Refuses those of a run with another identity, unless
  // `identity` is empty, as it is for a supervisor that leaves the check to its workers.
  virtual std::optional<SavedRun> load(const std::vector<Setting>& identity) = 0;

  // Takes those of the rounds so far that are new to it, and does not wait for them to be written.
  // Its cost depends on the new rounds alone: the header is read only when the first are taken.
  virtual void append(const RunHeader& header, std::span<const RoundRecord> rounds,
                      bool is_leader) = 0;

  // Returns when all appended rounds are stored, or could not be. Any thread may call it.
  virtual void flush() = 0;

  // For notices, such as "resuming from 12 rounds in NAME".
  virtual std::string name() const = 0;
};

}  // namespace treering
