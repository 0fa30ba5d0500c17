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
  explicit Training(Process* process) : SingleModelFront(nullptr), process_(process) {}

  std::string run(Session& session) {
    const ParameterList parameters = {{"max_depth", "2"},
                                      {"subsample", "0.8"},
                                      {"nthread", "1"},
                                      {"device", "cpu"},
                                      {"verbosity", "0"}};
    Driver driver({{parameters, file_source({.sets = {{"train", rows_file()}}}), nullptr, true}});
    driver.run(session, kRounds, *this, {this});
    return to_json(*model(0));
  }

  bool has_callbacks() const override { return false; }
  void warn(Session& /*session*/, const Notice& /*warning*/) override {}

  bool before_round() override {
    if (process_ != nullptr) process_->compute(kLongestRound);
    return false;
  }

 private:
  Process* process_;
};

}  // namespace

Process::Program training_program() {
  static const std::string expected = [] {
    Session alone(std::nullopt);
    return Training(nullptr).run(alone);
  }();
  return [](Session& session, Process& process) {
    if (Training(&process).run(session) != expected) throw Violation("the model differs");
  };
}

}  // namespace treering::simulation
