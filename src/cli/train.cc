// `treering train` in one worker: a front on the driver that reads files and saves the model.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cluster/find_job.h"
#include "io/file.h"
#include "io/file_list.h"
#include "model/model_file.h"
#include "train/driver.h"
#include "train/evaluate.h"
#include "train/observers/early_stopping.h"
#include "train/observers/progress_display.h"
#include "train/observers/round_lines.h"
#include "train/sources/file_source.h"

namespace treering {
namespace {

class CommandFront final : public SingleModelFront, public Observer {
 public:
  CommandFront(const TrainCommand& command, Session& session)
      : SingleModelFront(command.start), command_(command), session_(session) {
    edit_model(0, forget_best_round);
  }

  bool has_callbacks() const override { return false; }

  void joined(Session& session, const Group& group) override {
    if (group.rank() > 0) return;
    check_output_early(session, group, [&] { check_writable(command_.model); });
    check_apart(command_.model, command_.data_paths());
  }

  std::optional<SavedModel> save_model() override {
    const std::string bytes = file_bytes(*model(0), command_.model);
    try {
      write_file(command_.model, bytes);
    } catch (const Error& error) {
      rescue("the model", bytes, command_.model, error, ".");
    }
    return SavedModel{command_.model, sha256_hex(bytes)};
  }

  void recorded(const RunRecord& run) override {
    if (command_.params.silent) return;
    session_.notice("summary", closing_summary(run));
    if (run.best_round) {
      const Curve& watched = run.curves.back();
      session_.notice("best",
                      fmt::format("{}-{} was best in round {}, where `treering predict` stops",
                                  watched.set, watched.metric, *run.best_round));
    }
    session_.notice("saved", fmt::format("saved {} after {} and {:.1f} s (sha256 {})",
                                         run.model_path, count_of(model(0)->rounds(), "round"),
                                         session_.job_seconds(), run.model_sha256.substr(0, 16)));
  }

 private:
  const TrainCommand& command_;
  Session& session_;
};

// What the tracker requires to be the same on all workers. The paths of the data, the start model
// and the checkpoints may differ between hosts, so the driver compares their contents instead.
std::vector<Setting> shared_command(const TrainCommand& command) {
  const auto is_set = [](const auto& option) { return option ? "set" : "unset"; };
  const auto output = [](const std::optional<std::string>& path) -> std::string {
    return path ? std::filesystem::path(*path).lexically_normal().string() : "unset";
  };
  std::vector<Setting> settings = {{"program", "treering train"},
                                   {"--rounds", std::to_string(command.rounds)},
                                   {"--early-stopping", std::to_string(command.early_stopping)},
                                   {"--model", output(command.model)},
                                   {"--report", output(command.report)},
                                   {"--trace", output(command.trace)},
                                   {"--checkpoint-dir", is_set(command.checkpoint_dir)},
                                   {"--init-model", is_set(command.init_model)}};
  const std::shared_ptr<const Source> files = file_source(command.data);
  std::ranges::move(files->settings(), std::back_inserter(settings));
  add_settings(settings, command.params, files->set_names(), false);
  return settings;
}

void train(const TrainCommand& command, Session& session) {
  Driver driver(
      {{command.parameters, file_source(command.data, {session, "data"}), command.start, true}},
      {.checkpoint_dir = command.checkpoint_dir,
       .report = command.report,
       .trace = command.trace,
       .other_files = {command.model, command.init_model.value_or(command.model)},
       .verbose = true,
       .how_to_agree = "run the same command on every worker"});
  CommandFront front(command, session);
  RoundLines lines;
  ProgressDisplay bar(command.early_stopping > 0);
  StopEarly stop_early(front, command.early_stopping);
  std::vector<Observer*> observers = {&front};
  if (command.early_stopping > 0) observers.push_back(&stop_early);
  if (!command.params.silent) observers.push_back(&bar);
  observers.push_back(&lines);
  driver.run(session, command.rounds, front, observers);
}

}  // namespace

int execute(const TrainCommand& command) {
  std::optional<JobConfig> job = find_job(Variables(command.job_settings));
  if (job) {
    job->can_shrink = command.data.split;
    job->min_workers = command.min_workers;
    job->command = shared_command(command);
  }
  return run_worker(job, [&](Session& session) { train(command, session); });
}

}  // namespace treering
