// Parses the options of train, predict and dump, and chooses the subcommand.

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "cli/job_arguments.h"
#include "cli/options.h"
#include "cluster/find_job.h"
#include "cluster/scheduler.h"
#include "learn/objectives/labels.h"
#include "model/model_file.h"

namespace treering {
namespace {

void add_columns(Options& options, const std::string& name, const std::string& help, Words& out) {
  options.add(name, "COLUMN,...", help, [&out](const std::string& given) {
    std::ranges::move(split_fields(given), std::back_inserter(out));
    std::erase(out, "");
  });
}

void add_data_options(Options& options, DataOptions& data) {
  options.text("--label", "COLUMN,...",
               "The label's column, by name or index from 0; or several targets; or lower,upper",
               data.label);
  options.text("--weight", "COLUMN", "The column of row weights", data.weight);
  options.text("--group", "COLUMN", "The column of query ids, for ranking", data.group);
  options.text("--base-margin", "COLUMN,...",
               "The margins that rows start from: a column for each output", data.base_margin);
  add_columns(options, "--ignore", "Columns to leave out", data.ignore);
  options.choice<Format>("--format", "The files' format (default: told by their content)",
                         {{"csv", Format::kCsv},
                          {"tsv", Format::kTsv},
                          {"libsvm", Format::kLibsvm},
                          {"parquet", Format::kParquet},
                          {"arrow", Format::kArrow}},
                         data.format);
  options.flag("--header", "The first line names the columns (default: guessed)", true,
               data.header);
  options.flag("--no-header", "The first line is a row", false, data.header);
  for (const auto& [name, value, help] : kTextOptions) {
    options.add("--" + std::string(name), std::string(value), std::string(help),
                [&data, option = name](const std::string& given) { data.set(option, given); });
  }
}

// The hidden options of the copies of a command that --workers starts.
void add_worker_options(Options& options, bool& is_worker, DataOptions& data) {
  options.flag("--as-worker", "", true, is_worker)->group("");
  const auto hold_pipe = [&data](const std::string& given) {
    const std::size_t equals = given.find('=');
    data.held_pipes[given.substr(equals + 1)] = given.substr(0, equals);
  };
  options.add("--held-pipe", "FILE=PIPE", "", hold_pipe)->group("");
}

// As with most options, the last one wins, so that a script's own arguments can be overridden.
void warn_of_repeated_data(const Options& options) {
  if (options.count("--data") < 2) return;
  log_notice(
      "warning: only the last --data counts\n  next: to train on several files, give their "
      "folder, or a glob such as '{a,b}.csv'");
}

NamedPath parse_valid(const std::string& given) {
  // Partitioned folders such as data/year=2013 have an equals sign too.
  const std::size_t equals = given.find('=');
  std::error_code ignored;
  if (equals == std::string::npos || given.find('/') < equals ||
      std::filesystem::exists(given, ignored)) {
    return {"valid", path_or_url(given)};
  }
  NamedPath set{given.substr(0, equals), path_or_url(given.substr(equals + 1))};
  if (set.name.empty() || set.name.find_first_of(" \t\n:") != std::string::npos ||
      printable(set.name) != set.name) {
    refuse("--valid {}: a set's name must be one word with no colon", quote(given));
  }
  return set;
}

void start_from(const std::string& path, TrainCommand& command) {
  const auto model = std::make_shared<const Model>(load_model(path));
  command.params.inherit(*model);
  command.data.known = model->schema;
  command.start = model;
}

// Under a scheduler, the tracker runs inside task 0 and has no command line of its own.
bool take_for_hosted_tracker(const CLI::Option& option, const LaunchOptions& launch,
                             TrainCommand& command) {
  if (environment_variable("TREERING_LAUNCHED")) return false;
  if (!enclosing_job() && !read_placement(Variables())) return false;
  const auto [silence, rejoin] = launch.job.timeouts;
  if (option.get_name() == "--timeout") {
    command.job_settings["TREERING_TIMEOUT"] = fmt::format("{}", silence);
  } else if (option.get_name() == "--rejoin-timeout") {
    command.job_settings["TREERING_REJOIN_TIMEOUT"] = fmt::format("{}", rejoin);
  } else {
    return false;
  }
  return true;
}

void take_without_launcher(std::span<CLI::Option* const> options, const LaunchOptions& launch,
                           TrainCommand& command) {
  for (const CLI::Option* option : options) {
    const std::string name = option->get_name();
    if (name == "--min-workers") continue;  // a worker tells its tracker
    if (option->count() == 0 || take_for_hosted_tracker(*option, launch, command)) continue;
    refuse("{} needs --workers; otherwise, give it to the launcher{}", name,
           name == "--gpus-per-worker" ? ", or set n_gpus" : " or the tracker");
  }
}

// Fills in `command`. If that asks for workers, it runs them and returns their job's status.
std::optional<int> read_or_launch(const Words& words, TrainCommand& command) {
  LaunchArguments launch;
  std::vector<NamedPath>& sets = command.data.sets;
  sets.push_back({.name = "train"});
  bool is_worker = false;
  Options options(
      "train", "Trains gradient-boosted trees. Give XGBoost's parameters as key=value.",
      "treering train --data train.csv --valid test.csv --label price --workers 4 max_depth=8");
  options
      .add("--data", "PATH",
           "Training rows: a CSV, TSV, libsvm, Parquet or Arrow file, a folder, a glob, or - for a "
           "pipe",
           [&](const std::string& given) { sets[0].path = path_or_url(given); })
      ->required();
  options.add("--valid", "[NAME=]PATH", "Rows to score in each round; may be repeated",
              [&](const std::string& given) { sets.push_back(parse_valid(given)); });
  add_data_options(options, command.data.options);
  add_columns(options, "--categorical", "Columns of numbers that are categories",
              command.data.options.categorical);
  options.flag("--no-split", "Each worker's path is its own part of the data", false,
               command.data.split);
  options.number("--rounds", "N", "Boosting rounds (default 100)", 0U, kMaxCount, command.rounds);
  options.number("--early-stopping", "N",
                 "Stop when the last set's last metric has not improved in N rounds", 0U, kMaxCount,
                 command.early_stopping);
  options.path("--model", "FILE", "Where the model goes (default model.json)", command.model);
  options.path("--init-model", "FILE", "Add --rounds more rounds to this model",
               command.init_model);
  options.path("--report", "FILE",
               "Where a record of the run goes: JSON, or a page if FILE is .html", command.report);
  options.path("--trace", "FILE", "Where a trace for Perfetto goes", command.trace);
  options.path("--checkpoint-dir", "DIR", "Save progress here, and go on from what is there",
               command.checkpoint_dir);
  const auto job_options = add_launch_options(options, launch);
  add_worker_options(options, is_worker, command.data.options);
  std::optional<std::string> held_model;
  options.text("--held-model", "FILE", "", held_model)->group("");

  for (const std::string& word : options.parse(words, true)) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) {
      options.wrong(fmt::format(
          "unexpected {}: write parameters as key=value, and put a glob in quotes", quote(word)));
    }
    // The stock dmlc-submit adds this to the command of a worker that it restarts.
    if (word.starts_with("DMLC_NUM_ATTEMPT=") || word.starts_with("rabit_num_trial=")) {
      command.job_settings["DMLC_NUM_ATTEMPT"] = word.substr(equals + 1);
      continue;
    }
    const auto& [name, value] =
        command.parameters.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    command.params.set(name, value);
  }
  if (!is_worker) warn_of_repeated_data(options);
  if (command.init_model) start_from(held_model.value_or(*command.init_model), command);
  command.params.check();
  command.data.label = label_rule(command.params);
  // Such metrics are means over queries, if the data has any.
  command.data.options.keep_queries =
      std::ranges::any_of(command.params.metrics,
                          [](const MetricSpec& metric) { return !is_sum_over_rows(metric.kind); });
  std::set<std::string> names;
  for (const NamedPath& set : sets) {
    if (!names.insert(set.name).second)
      refuse("two sets are called {}; name them, as in --valid test=PATH", quote(set.name));
  }
  if (command.early_stopping > 0 && sets.size() == 1) {
    refuse("--early-stopping needs rows to watch; add --valid PATH");
  }
  command.min_workers = launch.job.min_workers;
  if (command.min_workers > 0 && !command.data.split) {
    refuse("with --no-split nobody can read a lost worker's rows; leave it or --min-workers out");
  }
  if (options.count("--workers") == 0 && !launch.names_hosts()) {
    take_without_launcher(job_options, launch, command);
  } else if (!is_worker) {
    if (options.count("--workers") == 0) launch.job.workers = 0;
    settle(launch);
    return launch_workers(command, launch, words);
  }
  return std::nullopt;
}

int train_command(const Words& words) {
  TrainCommand command;
  try {
    if (const auto status = read_or_launch(words, command)) return *status;
  } catch (const Error& error) {
    const Failure failure = describe(error, command_terms);
    log_error(failure.message);
    announce_failed_start(failure);
    return failure.status;
  }
  return execute(command);
}

// A filter should end when its reader has gone, so these commands do not ignore SIGPIPE.
template <class Command>
int execute_filter(const Command& command) {
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
  return execute(command);
}

int predict_command(const Words& words) {
  PredictCommand command;
  Options options("predict", "Prints a line of predictions for each row.",
                  "treering predict --model model.json --data test.csv --output predictions.csv");
  options.path("--model", "FILE", "A saved model", command.model)->required();
  options
      .path("--data", "PATH",
            "A CSV, TSV, libsvm, Parquet or Arrow file, a folder, a glob, or - for a pipe",
            command.data)
      ->required();
  add_data_options(options, command.options);
  options.number("--indexing-mode", "0|1", "What libsvm's indices count from (default 0)", 0U, 1U,
                 command.first_index);
  add_columns(options, "--keep", "Columns to copy in front of the scores, under a header",
              command.options.keep);
  options.path("--output", "FILE",
               "Write here instead of to standard output: text, or Parquet if FILE is .parquet",
               command.output);
  options.add("--rounds", "N|all", "Use the first N rounds (default: up to the best, or all)",
              [&](const std::string& given) {
                command.rounds.reset();
                command.all_rounds = lower_case(given) == "all";
                if (!command.all_rounds)
                  command.rounds = number_in_range("--rounds", given, 0U, kMaxCount);
              });
  options.number("--from-round", "N", "Leave out the first N rounds", 0U, kMaxCount,
                 command.from_round);
  const std::array kinds = {
      options.flag("--margin", "Print sums of leaves, before the link", PredictionKind::kMargin,
                   command.kind),
      options.flag("--leaf", "Print the row's leaf in each tree", PredictionKind::kLeaf,
                   command.kind),
      options.flag("--contribs", "Print each feature's SHAP value, and then the bias",
                   PredictionKind::kContributions, command.kind),
      options.flag("--class", "Print the likeliest class", PredictionKind::kClass, command.kind)};
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    for (CLI::Option* earlier : std::span(kinds).first(i)) kinds[i]->excludes(earlier);
  }
  Params device;
  const auto set_device = [&](const std::string& given) { device.set("device", given); };
  options.add("--device", "cpu|cuda|cuda:N", "Where to walk the trees (default cpu)", set_device);
  LaunchArguments launch;
  const auto job_options = add_launch_options(options, launch);
  add_worker_options(options, command.is_worker, command.options);
  for (const std::string& word : options.parse(words, true)) {
    if (!word.starts_with("device=")) options.wrong("unexpected " + quote(word));
    set_device(word.substr(word.find('=') + 1));
  }
  command.gpu = device.gpus;
  if (command.is_worker) return execute(command);
  if (options.count("--workers") == 0 && !launch.names_hosts()) {
    for (const CLI::Option* option : job_options) {
      if (option->count() > 0) refuse("{} needs --workers", option->get_name());
    }
    return execute_filter(command);
  }
  if (options.count("--workers") == 0) launch.job.workers = 0;
  settle(launch);
  return launch_workers(command, launch, words);
}

int dump_command(const Words& words) {
  DumpCommand command;
  Options options("dump", "Prints a model's trees.", "treering dump --model model.json --stats");
  options.path("--model", "FILE", "A saved model", command.model)->required();
  options.flag("--stats", "Add each node's gain and cover", true, command.stats);
  options.choice<DumpFormat>(
      "--format", "How to print them (default text)",
      {{"text", DumpFormat::kText}, {"json", DumpFormat::kJson}, {"dot", DumpFormat::kDot}},
      command.format);
  options.add("--importance", "TYPE",
              "List the features instead, by weight, gain, cover, total_gain or total_cover",
              [&](const std::string& given) { command.importance = importance_named(given); });
  options.parse(words);
  if (command.importance && (command.stats || command.format == DumpFormat::kDot)) {
    options.wrong("--importance prints no trees, so leave out --stats and --format dot");
  }
  return execute_filter(command);
}

constexpr std::string_view kOverview =
    R"(Gradient-boosted trees: the same model for any workers, threads and faults.
Usage: treering COMMAND [OPTIONS]

Commands:
  train      Train a model
  predict    Predict with a model
  dump       Print a model's trees
  run        Run a command as the workers of a job
  tracker    Track a job whose workers something else starts
  status     Show what each rank of a running job is doing
  doctor     Check this machine, and in a job the links
  bench      Measure allreduce between the workers of a job

`treering COMMAND --help` lists a command's options, and `treering --version` prints the version.

Example:
  treering train --data train.csv --label price --workers 4
)";

int show(std::string_view text) {
  write_result(text);
  return 0;
}

}  // namespace

int run_command(Words words) {
  if (words.empty()) refuse("give a command\n{}", kOverview);
  const std::string name = words[0];
  words.erase(words.begin());
  if (name == "--help" || name == "-h" || name == "help") return show(kOverview);
  if (name == "--version") return show(fmt::format("treering {}\n", version()));
  try {
    if (name == "train") return train_command(words);
    if (name == "predict") return predict_command(words);
    if (name == "dump") return dump_command(words);
    if (name == "run") return launch_command(words);
    if (name == "tracker") return tracker_command(words);
    if (name == "bench") return bench_command(words);
    if (name == "status") return status_command(words);
    if (name == "doctor") return doctor_command(words);
    if (name == "hosts") return hosts_command(words);
    if (name == "agent" && words.empty()) return serve_launcher();  // only launchers start this
  } catch (const Options::HelpWanted& help) {
    return show(help.what());
  }
  refuse("unknown command {}\n  next: see `treering --help`", quote(name));
}

}  // namespace treering
