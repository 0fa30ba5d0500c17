// Times training from arrays in memory to the finished model, as the peers are timed.
// Usage: treering-bench-train FOLDER FEATURES ROUNDS MODEL [key=value]...
// FOLDER holds raw arrays: labels, values, and for sparse data offsets and features. In a job, each
// worker takes its share of the rows. Rank 0 prints a line of JSON: the seconds in all and before
// the first round, what it sent during the rounds, and on the CPU each phase's seconds and bytes.

#include <fmt/format.h>

#include <filesystem>

#include "base/log.h"
#include "base/text.h"
#include "cluster/find_job.h"
#include "io/file.h"
#include "model/model_file.h"
#include "train/driver.h"

namespace treering {
namespace {

template <class T>
std::vector<T> read_array(const std::string& path, Range range) {
  std::vector<T> values(range.size());
  const std::span<char> bytes(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  if (read_file_at(path, range.begin * sizeof(T), bytes) != bytes.size()) {
    refuse("{} is too short", path);
  }
  return values;
}

struct Arrays {
  std::vector<float> values;
  std::vector<std::uint64_t> offsets;
  std::vector<std::uint32_t> features;
};

Dataset read_share(const std::string& folder, std::size_t width, const Group& group) {
  const Range rows = part_of(std::filesystem::file_size(folder + "/labels") / sizeof(float),
                             group.size(), group.rank());
  const auto arrays = std::make_shared<Arrays>();
  Range entries{rows.begin * width, rows.end * width};
  const bool sparse = std::filesystem::exists(folder + "/offsets");
  if (sparse) {
    arrays->offsets = read_array<std::uint64_t>(folder + "/offsets", {rows.begin, rows.end + 1});
    entries = {arrays->offsets.front(), arrays->offsets.back()};
    for (std::uint64_t& offset : arrays->offsets) offset -= entries.begin;
    arrays->features = read_array<std::uint32_t>(folder + "/features", entries);
  }
  arrays->values = read_array<float>(folder + "/values", entries);
  Dataset data;
  data.labels = read_array<float>(folder + "/labels", rows);
  data.add({rows.begin,
            {rows.size(), arrays->values.data(), width, sparse ? arrays->offsets.data() : nullptr,
             arrays->features.data()},
            arrays});
  return data;
}

Schema read_schema(const std::string& folder, std::uint32_t features) {
  const auto categorical = parse_as<std::uint32_t>(read_file(folder + "/categorical", 16)).value();
  Schema schema{.features = features};
  if (categorical == 0) return schema;
  schema.info.resize(features - categorical);
  schema.info.resize(features, {.categorical = true});
  return schema;
}

// The clock starts when the arrays are in memory.
class ArraySource final : public Source {
 public:
  ArraySource(std::string folder, std::uint32_t features)
      : folder_(std::move(folder)), schema_(read_schema(folder_, features)) {}

  std::vector<std::string> set_names() const override { return {"train"}; }
  bool is_in_memory() const override { return true; }

  bool regroup(Group& group, ThreadPool& /*pool*/) override {
    shard_ = read_share(folder_, schema_.features, group);
    group.barrier();
    start = Clock::now();
    return true;
  }

  Loaded load(Group& /*group*/, const LoadContext& /*context*/) override {
    TrainingData rows{schema_};
    rows.sets.push_back(std::move(shard_));
    return {.rows = std::move(rows), .fingerprints = {0}};
  }

  Clock::time_point start;

 private:
  std::string folder_;
  Schema schema_;
  Dataset shard_;
};

class Timer final : public SingleModelFront, public Observer {
 public:
  Timer(const ArraySource& source, std::string model_path)
      : SingleModelFront(nullptr), source_(source), model_path_(std::move(model_path)) {}

  bool has_callbacks() const override { return false; }

  // A worker that fell back to the CPU would be timed as if it had a GPU.
  void warn(Session& session, const Notice& warning) override {
    if (warning.topic == "device") throw Error(warning.text);
    Front::warn(session, warning);
  }

  void joined(Session& /*session*/, const Group& group) override { group_ = &group; }

  bool before_round() override {
    if (!set_up_) set_up_ = now();
    return false;
  }

  void after_training() override { trained_ = now(); }

  void recorded(const RunRecord& run) override {
    const Timeline::Record& time = run.ranks[0].time;
    std::vector<std::string> phases;
    phases.reserve(kPhaseNames.size());
    for (std::size_t i = 0; i < kPhaseNames.size(); ++i)
      phases.push_back(
          fmt::format(R"("{}": [{}, {}])", kPhaseNames.at(i), time.seconds[i], time.bytes[i]));
    const Reading& before = set_up_.value();
    write_stdout(fmt::format(
        R"({{"seconds": {}, "set_up": {}, "calls": {}, "bytes_sent": {}, "waited": {}, "phases": {{{}}}}})"
        "\n",
        trained_.seconds, before.seconds, trained_.calls - before.calls,
        trained_.traffic.bytes_sent - before.traffic.bytes_sent,
        trained_.traffic.seconds_waited - before.traffic.seconds_waited, fmt::join(phases, ", ")));
    write_file(model_path_, to_json(*model(0)));
  }

 private:
  struct Reading {
    double seconds = 0;
    std::uint64_t calls = 0;
    Traffic traffic;
  };

  Reading now() const {
    return {seconds_between(source_.start), group_->calls(), group_->traffic()};
  }

  const ArraySource& source_;
  std::string model_path_;
  const Group* group_ = nullptr;
  std::optional<Reading> set_up_;
  Reading trained_;
};

void run(const std::vector<std::string>& words) {
  if (words.size() < 4) refuse("give FOLDER FEATURES ROUNDS MODEL [key=value]...");
  const auto source =
      std::make_shared<ArraySource>(words[0], parse_as<std::uint32_t>(words[1]).value());
  Fold fold{.source = source};
  for (const std::string& word : std::span(words).subspan(4))
    fold.parameters.emplace_back(split(word, '=').at(0), split(word, '=').at(1));
  Session session(find_job());
  Timer timer(*source, words[3]);
  Driver({fold}, {.verbose = true})
      .run(session, parse_as<std::uint32_t>(words[2]).value(), timer, {&timer});
}

}  // namespace
}  // namespace treering

int main(int argc, char** argv) {
  try {
    treering::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    treering::log_error(error.what());
    return treering::describe(error).status;
  }
}
