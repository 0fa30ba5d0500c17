#pragma once

// The subcommands. arguments.cc and job_arguments.cc parse their options and call these functions,
// so that only those two files compile CLI11. Each `int` that is returned is an exit status.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/phrase.h"
#include "base/variables.h"
#include "cluster/running_job.h"
#include "collective/session.h"
#include "dataset/files/loader.h"
#include "learn/params/params.h"
#include "model/dump.h"
#include "model/importance.h"
#include "serve/predict.h"
#include "tracker/launch/launcher.h"

namespace treering {

using Words = std::vector<std::string>;

// Spells a message's options as the command's flags: --ignore, --quote none, --no-header.
std::string command_terms(const Phrase& phrase);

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
  std::uint32_t min_workers = 0;     // 0 if not given
  Variables::Settings job_settings;  // these override environment variables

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
  bool is_worker = false;  // one of those that --workers starts
};

struct DumpCommand {
  std::string model;
  DumpFormat format = DumpFormat::kText;
  bool stats = false;
  std::optional<Importance> importance;  // instead of the trees
};

struct BenchCommand {
  std::vector<std::size_t> sizes = {8, 4U << 10, 256U << 10, 4U << 20, 64U << 20};
  bool integers = false;
  bool keep_log = false;
  bool json = false;
};

// `words` are those after the program's name.
int run_command(Words words);

int execute(const TrainCommand& command);
int execute(const PredictCommand& command);
int execute(const DumpCommand& command);
int execute(const BenchCommand& command);

// Both start workers that each run the subcommand with `arguments`, which `command` was parsed
// from.
int launch_workers(const TrainCommand& command, const LaunchOptions& launch,
                   const Words& arguments);
int launch_workers(const PredictCommand& command, const LaunchOptions& launch,
                   const Words& arguments);

// Joins the job, if there is one, and runs `work`. An error ends the whole job.
int run_worker(const std::optional<JobConfig>& job, const std::function<void(Session&)>& work);

int track_job(const Address& address, const TrackerOptions& job);
int show_status(const RunningJob& job, bool json);
int run_doctor();

// Writes to standard output, and throws if that fails. Unlike a log, a result must not be lost.
void write_result(std::string_view text);

}  // namespace treering
