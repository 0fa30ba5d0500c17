// Times training from arrays in memory to the finished model, as the peers are timed.
// Usage: treering-bench-train FOLDER FEATURES ROUNDS MODEL [key=value]...
// FOLDER holds raw arrays: labels, values, and for sparse data offsets and features. In a job, each
// worker takes its share of the rows. Rank 0 prints a line of JSON: the seconds in all and before
// the first round, what it sent during the rounds, and on the CPU each phase's seconds and bytes.

#include <filesystem>

#include "base/log.h"
#include "base/text.h"
#include "cluster/find_job.h"
#include "collective/session.h"
#include "cpu/cpu_device.h"
#include "gpu/worker_gpus.h"
#include "io/file.h"
#include "learn/trainer.h"
#include "model/model_file.h"

namespace treering {
namespace {

template <class T>
std::vector<T> read_array(const std::string& path, Range range) {
  std::vector<T> values(range.size());
  const std::span<char> bytes(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  if (InputFile(path).read_at(range.begin * sizeof(T), bytes) != bytes.size()) {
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

std::string phases_json(const Profile& profile) {
  std::string json;
  for (const auto& [name, phase] : {std::pair("gradients", profile.gradients),
                                    {"histograms", profile.histograms},
                                    {"exchange", profile.exchange},
                                    {"search", profile.search},
                                    {"partition", profile.partition},
                                    {"margins", profile.margins}}) {
    json += fmt::format(R"({}"{}": [{}, {}])", json.empty() ? "{" : ", ", name, phase.seconds,
                        phase.bytes);
  }
  return json + "}";
}

void run(const std::vector<std::string>& words) {
  if (words.size() < 4) refuse("give FOLDER FEATURES ROUNDS MODEL [key=value]...");
  const Schema schema = read_schema(words[0], parse_as<std::uint32_t>(words[1]).value());
  const auto rounds = parse_as<std::uint32_t>(words[2]).value();
  Params params;
  for (const std::string& word : std::span(words).subspan(4)) {
    params.set(split(word, '=').at(0), split(word, '=').at(1));
  }
  Session session(find_job());
  session.run([&](Group& group) {
    TrainingData data{schema};
    data.sets.push_back(read_share(words[0], schema.features, group));
    group.barrier();
    const Clock::time_point start = Clock::now();
    ThreadPool pool(session.threads_for(params.nthread));
    gpu::WorkerGpus gpus(params.gpus);
    gpus.place(group);
    if (!gpus.warning().empty()) throw Error(gpus.warning());
    Profile profile;
    Trainer trainer(
        params, {.score_training_set = false}, std::move(data),
        gpus.count() > 0 ? gpus.device(pool) : cpu_device(pool, choose_kernels(), &profile), pool);
    trainer.synchronise(group);
    const auto connection = gpus.connect(group);
    const double set_up = seconds_between(start);
    const Traffic before = group.traffic();
    const std::uint64_t calls_before = group.calls();
    while (trainer.records().size() < rounds) trainer.boost(group);
    const std::string traffic = fmt::format(
        R"("slots": {}, "calls": {}, "bytes_sent": {}, "waited": {})", trainer.plan().layout.slots,
        group.calls() - calls_before, group.traffic().bytes_sent - before.bytes_sent,
        group.traffic().seconds_waited - before.seconds_waited);
    Model model;
    describe_training(model, trainer.params(), trainer.schema(), trainer.plan().base_score);
    for (const RoundRecord& record : trainer.records()) model.add_round(record.trees);
    const double seconds = group.allreduce_value(seconds_between(start), max_of<double>());
    if (group.rank() != 0) return;
    session.print_line(0, fmt::format(R"({{"seconds": {}, "set_up": {}, {}, "phases": {}}})",
                                      seconds, set_up, traffic, phases_json(profile)));
    write_file(words[3], to_json(model));
  });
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
