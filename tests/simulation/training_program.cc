#include "base/random.h"
#include "model/model_file.h"
#include "programs.h"
#include "train/driver.h"
#include "train/sources/file_source.h"
#include "unit/support.h"

namespace treering::simulation {
namespace {

constexpr std::size_t kRows = 60;
constexpr std::size_t kRounds = 5;
constexpr double kLongestRound = 0.3;
constexpr std::size_t kMeasuredRounds = 40;
constexpr double kMeasuredRound = 0.3;

const std::string& rows_file() {
  static const TemporaryFolder folder;
  static const std::string path = [] {
    std::string text = "label,x,colour\n";
    for (std::size_t row = 0; row < kRows; ++row) {
      const std::uint64_t bits = RandomKey(1)[row].bits();
      text += fmt::format("{}.5,{},c{}\n", bits % 13 + bits % 4, bits % 13, bits % 4);
    }
    return folder.write("rows.csv", text);
  }();
  return path;
}

class Training final : public SingleModelFront, public Observer {
 public:
  // If it is given a count of `moves`, its rounds take their time inside a custom metric.
  Training(Process* process, std::size_t* moves)
      : SingleModelFront(nullptr), process_(process), moves_(moves) {}

  std::string run(Session& session) {
    const ParameterList parameters = {{"max_depth", "2"},
                                      {"subsample", "0.8"},
                                      {"nthread", "1"},
                                      {"device", "cpu"},
                                      {"verbosity", "0"}};
    const bool is_measured = moves_ != nullptr;
    Driver driver({{.parameters = parameters,
                    .source = file_source({.sets = {{"train", rows_file()}}}),
                    .score_training_set = true,
                    .custom_metric = is_measured}},
                  {.verbose = is_measured});
    driver.run(session, is_measured ? kMeasuredRounds : kRounds, *this, {this});
    return to_json(*model(0));
  }

  bool has_callbacks() const override { return false; }
  void warn(Session& /*session*/, const Notice& /*warning*/) override {}

  bool before_round() override {
    if (process_ != nullptr && moves_ == nullptr) process_->compute(kLongestRound);
    return false;
  }

  std::vector<NamedScore> metric(std::size_t /*fold*/, std::size_t /*set*/,
                                 Scores<const float> /*predictions*/, const Dataset& rows,
                                 const Table* /*annotations*/) override {
    if (rows.rows() != kRows) throw Violation("the workers do not hold all rows");
    if (process_ != nullptr) process_->work(kMeasuredRound);
    return {{"rows", kRows}};
  }

  void recorded(const RunRecord& run) override { *moves_ = run.moves.count; }

 private:
  Process* process_;
  std::size_t* moves_;
};

}  // namespace

Process::Program training_program() {
  static const std::string expected = [] {
    Session alone(std::nullopt);
    return Training(nullptr, nullptr).run(alone);
  }();
  return [](Session& session, Process& process) {
    if (Training(&process, nullptr).run(session) != expected) throw Violation("the model differs");
  };
}

Process::Program balanced_training_program(std::size_t& moves) {
  static const std::string expected = [] {
    Session alone(std::nullopt);
    std::size_t none = 0;
    return Training(nullptr, &none).run(alone);
  }();
  return [&moves](Session& session, Process& process) {
    if (Training(&process, &moves).run(session) != expected) throw Violation("the model differs");
  };
}

}  // namespace treering::simulation
