#pragma once

// What each subcommand was asked to do, and the function that does it and returns the exit status.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/variables.h"
#include "cli/terms.h"
#include "dataset/files/loader.h"
#include "learn/params/params.h"
#include "model/dump.h"
#include "model/importance.h"
#include "serve/predict.h"
#include "tracker/launch/launcher.h"

namespace treering {

struct TrainCommand {
  LoadRequest data{.terms = command_terms};
  std::vector<std::pair<std::string, std::string>> parameters;  // as the user gave them
  Params params;
  std::uint32_t rounds = 100;
  std::uint32_t early_stopping = 0;  // rounds without a better score; 0 for never
  std::shared_ptr<const Model> start;
  std::string model = "model.json";
  std::optional<std::string> init_model;  // the file of `start`
  std::optional<std::string> report;
  std::optional<std::string> trace;
  std::optional<std::string> checkpoint_dir;
  std::uint32_t min_workers = 0;        // 0 if not given
  Variables::Settings job_settings;     // that win over the environment
  std::optional<LaunchOptions> launch;  // start workers, instead of being one
  std::vector<std::string> worker_command;

  std::vector<std::string> data_paths() const {
    std::vector<std::string> paths;
    paths.reserve(data.sets.size());
    for (const NamedPath& set : data.sets) paths.push_back(set.path);
    return paths;
  }
};

struct PredictCommand {
  std::string model;
  std::string data;
  DataOptions options;
  std::optional<std::string> output;
  std::optional<std::uint32_t> rounds;  // by default, up to the best
  bool all_rounds = false;
  std::uint32_t from_round = 0;
  std::optional<std::uint32_t> first_index;  // of libsvm's features
  PredictionKind kind = PredictionKind::kValue;
  GpuRequest gpu;
};

struct DumpCommand {
  std::string model;
  DumpFormat format = DumpFormat::kText;
  bool stats = false;
  std::optional<Importance> importance;  // instead of the trees
};

struct RunCommand {
  LaunchOptions launch;
  std::vector<std::string> command;
};

struct TrackerCommand {
  TrackerOptions job;
  Address address{"127.0.0.1", 0};
};

struct BenchCommand {
  std::vector<std::size_t> sizes = {8, 4U << 10, 256U << 10, 4U << 20, 64U << 20};
  bool integers = false;
  bool keep_log = false;
  bool json = false;
  std::optional<LaunchOptions> launch;  // start workers, instead of being one
  std::vector<std::string> worker_command;
};

// One of the first three names the job.
struct StatusCommand {
  std::optional<Address> address;
  std::optional<int> pid;
  std::optional<std::string> job;
  bool json = false;
};

struct DoctorCommand {};

// Not for users: it is what a launcher starts on another host.
struct AgentCommand {};

int execute(const TrainCommand& command);
int execute(const PredictCommand& command);
int execute(const DumpCommand& command);
int execute(const RunCommand& command);
int execute(const TrackerCommand& command);
int execute(const BenchCommand& command);
int execute(const StatusCommand& command);
int execute(const DoctorCommand& command);
int execute(const AgentCommand& command);

// For a command that has `launch`.
int launch_workers(const TrainCommand& command);

// Refuses an output that cannot be written, or that is among what `paths` stand for.
void check_output(const std::string& output, const std::vector<std::string>& paths);

// For results, which unlike the log must not be lost in silence.
void write_result(std::string_view text);

}  // namespace treering
