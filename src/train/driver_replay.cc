// How the driver of a restarted program comes to the state that the job's other drivers have.

#include <algorithm>

#include "collective/agree.h"
#include "model/editing.h"
#include "train/driver.h"
#include "train/observers/early_stopping.h"

namespace treering {

// What a program's log keeps of one `advance`.
struct Driver::Outcome {
  struct OfFold {
    Schema schema;
    std::vector<float> base_score;
    std::vector<std::string> custom_names;
    std::vector<RoundRecord> records;

    auto fields() { return std::tie(schema, base_score, custom_names, records); }
  };

  std::vector<StartPoint> starts;  // empty unless it was the driver's first
  std::uint64_t asked = 0;
  std::uint64_t stored = 0;
  std::vector<OfFold> folds;

  auto fields() { return std::tie(starts, asked, stored, folds); }
};

Driver::StartPoint Driver::start_point_of(const Model* start) {
  return start == nullptr ? StartPoint{} : StartPoint{start->rounds(), identify(*start)};
}

const std::vector<Driver::StartPoint>& Driver::start_points() {
  for (std::size_t index = start_points_.size(); index < folds_.size(); ++index) {
    const FoldState& fold = folds_[index];
    start_points_.push_back(fold.start_identity
                                ? StartPoint{fold.first_round(), *fold.start_identity}
                                : start_point_of(fold.start.get()));
  }
  return start_points_;
}

// Becomes the driver that would have been made from the model when this `advance` began.
void Driver::start_anew() {
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    FoldState& fold = folds_[index];
    const std::shared_ptr<const Model> now = front_->model(index);
    fold.start = std::make_shared<Model>(slice(*now, 0, now->rounds() - (finished_ - first_)));
    fold.start_identity.reset();
    fold.read_parameters();
    if (fold.trainer && fold.trainer->records().size() > fold.replayed.size())
      fold.replayed.assign(fold.trainer->records().begin(), fold.trainer->records().end());
    fold.replayed.erase(fold.replayed.begin(),
                        fold.replayed.begin() + static_cast<std::ptrdiff_t>(first_));
    fold.trainer.reset();
  }
  for (std::size_t* count : {&end_, &begun_, &finished_}) *count -= first_;
  first_ = 0;
  set_up_in_.reset();
  start_points_.clear();
  knows_job_start_ = false;
  first_settings_ = current_settings();
}

// A replacement may load a later model than its peers did, because the job has saved some of its
// rounds in that model's place. It then goes back to where the job started.
void Driver::follow_job_start(Group& group) {
  const std::size_t veteran =
      group.allreduce_value(knows_job_start_ ? group.rank() : group.size(), min_of<std::size_t>());
  if (veteran == group.size()) return;
  Outcome job{start_points(), end_};
  group.broadcast_value(job, veteran);
  std::vector<Setting> job_settings = first_settings_;
  group.broadcast_value(job_settings, veteran);
  if (knows_job_start_ || job.starts == start_points() || !rewind(job.starts, job.asked)) return;
  is_rewound_ = true;
  // Its parameters may be those of the later round. The vote before each round puts them right.
  if (front_->has_callbacks()) first_settings_ = std::move(job_settings);
}

// A script that resumes by hand may count its schedule from the model that it loaded, and so set
// other parameters on a rewound worker. That worker borrows those of one that was never rewound.
void Driver::agree_on_params(Group& group, bool any_has_borrowed) {
  const std::size_t lender =
      group.allreduce_value(is_rewound_ ? group.size() : group.rank(), min_of<std::size_t>());
  if (lender == group.size() && any_has_borrowed) {
    refuse(
        "the parameters depend on the model that the script loaded, and all workers that loaded "
        "the job's first model are lost\n  next: run the job again, and it goes on from its latest "
        "model; or use checkpoint_dir, which needs no start model");
  }
  const std::vector<Setting> own = current_settings();
  for (std::size_t index = 0; index < folds_.size() && lender < group.size(); ++index) {
    std::vector<Setting> lent;
    for (const auto& [name, value] : folds_[index].parameters) lent.push_back({name, value});
    group.broadcast_value(lent, lender);
    if (!is_rewound_) continue;
    ParameterList parameters;
    for (const auto& [name, value] : lent) parameters.emplace_back(name, value);
    set_params(index, parameters);
  }
  has_borrowed_params_ = has_borrowed_params_ || current_settings() != own;
  require_same(group, current_settings(), options_.how_to_agree);
}

// If each fold's start model has the job's as its beginning, this drops the later rounds and asks
// for the job's number of rounds. Returns whether the folds now start where the job's do.
bool Driver::rewind(const std::vector<StartPoint>& starts, std::size_t asked) {
  if (starts == start_points()) return true;
  if (starts.size() != folds_.size() || finished_ > 0) return false;
  std::vector<std::shared_ptr<const Model>> earlier;
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    const std::shared_ptr<const Model>& own = folds_[index].start;
    const std::optional<std::uint64_t> rounds = starts[index].rounds;
    if (!own || own->rounds() < rounds.value_or(0)) return false;
    earlier.push_back(rounds ? std::make_shared<Model>(slice(*own, 0, *rounds)) : nullptr);
    if (start_point_of(earlier.back().get()) != starts[index]) return false;
  }
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    FoldState& fold = folds_[index];
    fold.start = earlier[index];
    fold.read_parameters();
    front_->edit_model(index, [&](Model& model) {
      model = fold.start ? *fold.start : Model{.attributes = model.attributes};
      forget_best_round(model);
    });
  }
  start_points_ = starts;
  end_ = asked;
  first_settings_ = current_settings();
  return true;
}

Bytes Driver::outcome() {
  Outcome outcome{.asked = end_ - first_, .stored = stored_rounds_.value_or(0)};
  if (first_ == 0) outcome.starts = start_points();
  for (const FoldState& fold : folds_) {
    const Trainer& trainer = fold.trainer.value();
    const auto records = trainer.records().subspan(first_, finished_ - first_);
    outcome.folds.push_back({trainer.schema(),
                             trainer.plan().base_score,
                             trainer.custom_names(),
                             {records.begin(), records.end()}});
  }
  return encode(outcome);
}

// The job has finished this `advance`. The front and its observers see it happen all the same.
void Driver::replay(const Bytes& logged) {
  auto job = decode<Outcome>(logged);
  if (job.folds.size() != folds_.size() ||
      (first_ == 0 && !job.starts.empty() && !rewind(job.starts, job.asked))) {
    refuse("a restarted worker made another call than the job had made\n  next: {}",
           options_.how_to_agree);
  }
  set_up_in_.reset();
  for (std::size_t index = 0; index < folds_.size(); ++index) {
    FoldState& fold = folds_[index];
    if (fold.replayed.size() < first_) {
      const auto earlier = fold.trainer.value().records().first(first_);
      fold.replayed.assign(earlier.begin(), earlier.end());
    }
    fold.replayed.resize(first_);
    std::ranges::move(job.folds[index].records, std::back_inserter(fold.replayed));
    fold.custom_names = job.folds[index].custom_names;
  }
  const auto describe = [&] {
    for (std::size_t index = 0; index < folds_.size(); ++index) {
      const Outcome::OfFold& fold = job.folds[index];
      front_->edit_model(index, [&](Model& model) {
        describe_training(model, folds_[index].params, fold.schema, fold.base_score);
      });
    }
  };
  describe();
  catch_up(folds_[0].replayed.size(), job.stored);
  // The job's callbacks were asked about one more round, and some may have printed or stopped it.
  if (!stop_ && finished_ < end_) begin_round();
  describe();
}

}  // namespace treering
