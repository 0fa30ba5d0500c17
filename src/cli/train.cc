#include <fmt/format.h>

#include <functional>

#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_watch.h"
#include "cli/stop_signals.h"
#include "cluster/find_job.h"
#include "collective/agree.h"
#include "collective/session.h"
#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "io/file.h"
#include "io/rescue.h"
#include "learn/params/constraint_positions.h"
#include "model/model_file.h"
#include "train/checkpoints/checkpoint_folder.h"
#include "train/checkpoints/resume.h"

namespace treering {
namespace {

void check_outputs_apart(const TrainCommand& command) {
  std::vector<std::string> paths = command.data_paths();
  check_apart(command.model, paths);
  paths.push_back(command.model);
  if (command.init_model) paths.push_back(*command.init_model);
  for (const auto& record : {command.report, command.trace}) {
    if (!record) continue;
    check_apart(*record, paths);
    paths.push_back(*record);
  }
}

// The page for people, or else JSON.
std::string report_for(const std::string& path, const RunRecord& run) {
  const std::string name = lower_case(path);
  return name.ends_with(".html") || name.ends_with(".htm") ? report_html(run) : report_json(run);
}

std::vector<Setting> shared_settings(const TrainCommand& command) {
  std::vector<Setting> settings = command.params.shared_settings();
  settings.insert(settings.end(),
                  {{"--rounds", std::to_string(command.schedule.rounds)},
                   {"--early-stopping", std::to_string(command.schedule.early_stopping)},
                   {"--checkpoint-dir", command.checkpoint_dir ? "set" : "unset"},
                   {"--init-model", command.init_model ? "set" : "unset"},
                   {"--no-split", command.data.split ? "no" : "yes"}});
  const std::vector<Setting> data = shared_settings(command.data.options);
  settings.insert(settings.end(), data.begin(), data.end());
  for (const NamedPath& set : command.data.sets) settings.push_back({"a set named", set.name});
  return settings;
}

// The same for a model's JSON and UBJSON.
Setting identity_of(const Model& start) {
  return {std::string(kStartModelSetting), model_digest(start).substr(0, 16)};
}

// One worker's part of `treering train`. Its members outlive each generation of the job.
class TrainingWorker {
 public:
  TrainingWorker(const TrainCommand& command, Session& session)
      : command_(command),
        session_(session),
        schedule_(command.schedule),
        watch_(session, schedule_, command.params.silent, command.trace.has_value()),
        gpus_(command.params.gpus) {
    schedule_.timeline = &watch_.timeline();
  }
  TrainingWorker(const TrainingWorker&) = delete;
  TrainingWorker& operator=(const TrainingWorker&) = delete;
  // While a stop signal would still wait for it.
  ~TrainingWorker() {
    if (checkpoints_) checkpoints_->flush();
  }

  void work(Group& group) {
    watch_.joined(group);
    try {
      train(group);
    } catch (const GroupBroken&) {
      watch_.broke(group);
      throw;
    }
  }

 private:
  void train(Group& group) {
    speaks_ = group.rank() == 0;
    require_same(group, shared_settings(command_), "run the same command on every worker");
    if (schedule_.start) agree_on_start(group);
    check_together(group, [&] {
      open_checkpoints();
      try_outputs(group);
      if (checkpoints_) check_apart(checkpoints_->file_for(0), command_.data_paths());
      if (speaks_) check_outputs_apart(command_);
    });
    watch_.prepare(Phase::kReading);
    Trainer& trainer = prepare(group);
    watch_.prepare(Phase::kBinning);
    if (checkpoints_)
      recall_or_compute(group, resumed_from_, [&] { return load_rounds(group, trainer); });
    trainer.synchronise(group);
    const auto connection = gpus_.connect(group);
    warn("transport", speaks_ ? gpus_.transport_notice() : "");
    tell("devices", gpus_.layout(group));
    session_.resumed(fmt::format("round {}", trainer.first_round() + trainer.records().size()));
    hand_on_rounds(trainer);
    while (!trainer.done()) {
      watch_.boost(trainer, group);
      session_.note_progress();
      hand_on_rounds(trainer);
    }
    trained_ = true;
    // A job that fails must leave an older model untouched, so first all must have come this far.
    std::vector<RankRecord> ranks = watch_.gather(describe_rank(group), group);
    if (speaks_) save(trainer, std::move(ranks));
  }

  void agree_on_start(Group& group) {
    // Once training is done, a replacement may find the new model in the old one's place.
    const std::size_t witness =
        group.allreduce_value(trained_ ? group.rank() : group.size(), min_of<std::size_t>());
    if (witness < group.size()) {
      std::string json = group.rank() == witness ? to_json(*schedule_.start) : "";
      group.broadcast_value(json, witness);
      if (!trainer_) schedule_.start = std::make_shared<const Model>(model_from_json(json));
      trained_ = true;
    }
    start_identity_ = identity_of(*schedule_.start);
    require_same(group, {start_identity_.value()},
                 "give every worker the same model to start from");
  }

  LoadRequest load_request() {
    LoadRequest request = command_.data;
    request.on_progress = std::bind_front(&RunWatch::read, &watch_);
    return request;
  }

  Trainer& prepare(Group& group) {
    Params params = command_.params;
    ThreadPool& pool = pool_ ? *pool_ : pool_.emplace(session_.threads_for(params.nthread));
    Loader& loader = loader_ ? *loader_ : loader_.emplace(load_request(), pool);
    if (loader.regroup(group) && trainer_) trainer_->drop_rows();
    gpus_.place(group);
    session_.activity().set_devices(gpus_.devices(pool.size()));
    warn("device", gpus_.warning());
    loader.load(group, std::max<std::size_t>(gpus_.count(), 1));
    tell("data", fmt::format("training on {}; {} with {}", loader.summary(),
                             count_of(group.size(), "worker"), count_of(pool.size(), "thread")));
    warn("columns", speaks_ ? loader.warning() : "");
    warn("numbers", speaks_ ? loader.warning_of_large_numbers() : "");
    if (schedule_.start && !schedule_.start->schema.names.empty() &&
        loader.column_names() != schedule_.start->schema.names)
      params = with_named_constraints(std::move(params), loader.column_names());
    identity_ = params.shared_settings();
    for (Setting& setting : loader.identity()) identity_.push_back(std::move(setting));
    if (start_identity_) identity_.push_back(*start_identity_);
    std::optional<TrainingData> rows = loader.take();
    if (trainer_) {
      if (rows) trainer_->take_rows(std::move(*rows));
      return *trainer_;
    }
    return trainer_.emplace(params, schedule_, std::move(rows.value()),
                            gpus_.count() > 0 ? gpus_.device(pool) : cpu_device(pool, kernels_),
                            pool);
  }

  void open_checkpoints() {
    if (!command_.checkpoint_dir || checkpoints_) return;
    CheckpointFolder& folder =
        checkpoints_.emplace(*command_.checkpoint_dir,
                             [this](const auto& topic, const auto& text) { warn(topic, text); });
    before_stopping_.emplace([&folder] { folder.flush(); });
  }

  // At the start, an output that cannot be written is refused. After a fault it only warns, since
  // the job has rounds to lose by then.
  void try_outputs(const Group& group) {
    try {
      if (checkpoints_) checkpoints_->claim(session_.job());
      if (!speaks_) return;
      for (const auto& path : {std::optional(command_.model), command_.report, command_.trace}) {
        if (path) check_writable(*path);
      }
    } catch (const InputError& error) {
      if (group.generation() <= 1) throw;
      warn("outputs", fmt::format("warning: {}", error.what()));
    }
  }

  std::uint64_t load_rounds(Group& group, Trainer& trainer) {
    const std::uint64_t rounds = resume(group, checkpoints_.value(), identity_, command_.params,
                                        trainer, std::bind_front(&TrainingWorker::warn, this));
    if (rounds > 0) {
      tell("resumed", fmt::format("resuming from {} in {}", count_of(rounds, "round"),
                                  command_.checkpoint_dir.value()));
    }
    return rounds;
  }

  void hand_on_rounds(const Trainer& trainer) {
    if (checkpoints_) {
      if (!header_) header_ = RunHeader{identity_, trainer.plan()};
      checkpoints_->append(*header_, trainer.records(), speaks_);
    }
    if (!speaks_) return;
    const std::vector<std::string> names = trainer.score_names();
    const std::uint64_t next = session_.next_line();
    for (std::size_t round = next > 0 ? next : resumed_from_.value_or(0);
         round < trainer.records().size(); ++round) {
      std::string line = fmt::format("[{}]", trainer.first_round() + round);
      for (std::size_t i = 0; i < names.size(); ++i) {
        line += fmt::format("\t{}:{:.5f}", names[i], trainer.records()[round].scores[i]);
      }
      session_.print_line(round, line);
    }
  }

  RankRecord describe_rank(const Group& group) const {
    const std::size_t threads = pool_.value().size();
    return {.task = session_.peers()[group.rank()].task,
            .host = host_name(),
            .devices = gpus_.devices(threads),
            .threads = threads,
            .simd = std::string(kernels_.name),
            .gpus = gpus_.count(),
            .rows = loader_.value().rows_by_rank()[group.rank()]};
  }

  void save(const Trainer& trainer, std::vector<RankRecord> ranks) {
    const Model model = trainer.model();
    const std::string bytes = file_bytes(model, command_.model);
    try {
      write_file(command_.model, bytes);
    } catch (const Error& error) {
      rescue("the model", bytes, command_.model, error, ".");
    }
    if (checkpoints_) checkpoints_->flush();
    const std::string digest = sha256_hex(bytes);
    RunRecord run{.model_path = command_.model,
                  .model_sha256 = digest,
                  .resumed_from = resumed_from_.value_or(0),
                  .restarts = session_.restarts(),
                  .transport = std::string(gpus_.transport_name()),
                  .seconds = session_.job_seconds(),
                  .parameters = command_.params.shared_settings(),
                  .fingerprints = loader_.value().fingerprints(),
                  .faults = session_.faults(),
                  .ranks = std::move(ranks)};
    run.add_training(trainer, model);
    write_records(run);
    tell("summary", closing_summary(run));
    if (const auto best = trainer.best_round()) {
      const std::size_t round = trainer.first_round() + *best;
      tell("best", fmt::format("{} was best in round {}, where `treering predict` stops",
                               trainer.score_names().back(), round));
    }
    tell("saved", fmt::format("saved {} after {} and {:.1f} s (sha256 {})", command_.model,
                              count_of(model.rounds(), "round"), session_.job_seconds(),
                              digest.substr(0, 16)));
  }

  void write_records(const RunRecord& run) {
    if (const auto& path = command_.report)
      write_record("report", *path, [&] { return report_for(*path, run); });
    if (!command_.trace) return;
    write_record("trace", *command_.trace, [&] { return trace_json(run); });
    if (std::ranges::any_of(run.ranks, [](const RankRecord& of) { return of.time.cut_short; }))
      warn("trace", "the trace has the steps of the first rounds only, as there are too many");
  }

  // A failure only warns, since the model is already saved.
  void write_record(const std::string& kind, const std::string& path,
                    const std::function<std::string()>& text) {
    try {
      write_file(path, text());
    } catch (const std::exception& error) {
      warn(kind, fmt::format("warning: there is no {}: {}", kind, describe(error).message));
    }
  }

  void tell(const std::string& topic, const std::string& text) {
    if (speaks_ && !command_.params.silent) warn(topic, text);
  }

  void warn(const std::string& topic, const std::string& text) {
    if (!text.empty()) session_.notice(topic, text);
  }

  const TrainCommand& command_;
  Session& session_;
  Schedule schedule_;
  RunWatch watch_;
  std::optional<Setting> start_identity_;
  const Kernels kernels_ = choose_kernels();
  bool speaks_ = false;
  bool trained_ = false;
  gpu::WorkerGpus gpus_;
  std::optional<ThreadPool> pool_;
  std::optional<Loader> loader_;
  std::optional<Trainer> trainer_;
  std::vector<Setting> identity_;  // of the run, for checkpoints
  std::optional<RunHeader> header_;
  std::optional<std::uint64_t> resumed_from_;
  std::optional<CheckpointFolder> checkpoints_;
  std::optional<BeforeStopping> before_stopping_;
};

}  // namespace

int execute(const TrainCommand& command) {
  if (command.launch) return launch_workers(command);
  std::optional<JobConfig> job = find_job(Variables(command.job_settings));
  if (job) {
    job->can_shrink = command.data.split;
    job->min_workers = command.min_workers;
  }
  Session session(job);
  try {
    TrainingWorker worker(command, session);
    session.run([&](Group& group) { worker.work(group); });
    return 0;
  } catch (const WorkerError&) {
    throw;  // the job goes on without this process
  } catch (const std::exception& error) {
    const Failure failure = describe(error);
    if (!session.fail_job(failure)) log_error(failure.message);
    return failure.status;
  }
}

}  // namespace treering
