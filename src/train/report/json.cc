// Writes the JSON report and the trace.

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "train/report/run_record.h"

namespace treering {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json by_phase(const std::vector<double>& values) {
  Json phases;
  for (std::size_t i = 0; i < kPhaseNames.size(); ++i) phases[kPhaseNames.at(i)] = values.at(i);
  return phases;
}

Json rank_json(const RankRecord& rank) {
  return {{"rank", rank.task},
          {"host", rank.host},
          {"devices", rank.devices},
          {"threads", rank.threads},
          {"simd", rank.simd},
          {"rows", rank.rows},
          {"set_aside", rank.is_aside},
          {"started", rank.time.stages.at(0).begin},
          {"rounds", rank.time.round_count},
          {"seconds_per_round", rank.seconds_per_round()},
          {"seconds_waiting", rank.waited},
          {"bytes_sent", rank.bytes_sent},
          {"phases", by_phase(rank.time.seconds)},
          {"memory_traffic", by_phase(rank.time.bytes)}};
}

// Times are rounded to whole microseconds, so that spans which share an edge still nest.
std::int64_t microseconds(double seconds) { return std::llround(seconds * 1e6); }

std::string trace_event(std::uint32_t task, std::string_view name, double begin, double end,
                        const std::string& more = "") {
  return fmt::format(R"({{"ph":"X","pid":{0},"tid":{0},"name":"{1}","ts":{2},"dur":{3}{4}}})",
                     task + 1, name, microseconds(begin), microseconds(end) - microseconds(begin),
                     more);
}

}  // namespace

std::string report_json(const RunRecord& run) {
  Json report = {{"version", version()},
                 {"model_sha256", run.model_sha256},
                 {"rounds", run.rounds},
                 {"first_round", run.first_round},
                 {"rows", run.rows},
                 {"features", run.features},
                 {"workers", run.ranks.size()},
                 {"restarts", run.restarts},
                 {"resumed_from", run.resumed_from},
                 {"transport", run.transport},
                 {"seconds", run.seconds},
                 {"threads", run.ranks[0].threads},
                 {"simd", run.ranks[0].simd},
                 {"phases", by_phase(run.seconds_by_phase())},
                 {"seconds_waiting", run.seconds_waited()},
                 {"slowest_rank", run.slowest().task},
                 {"faults_survived", run.faults.count},
                 {"faults", Json::array()},
                 {"move_count", run.moves.count},
                 {"moves", Json::array()}};
  for (const auto& [seconds, round, rows, cause] : run.moves.first)
    report["moves"].push_back(
        {{"seconds", seconds}, {"round", round}, {"rows", rows}, {"cause", cause}});
  for (const auto& [seconds, task, cause] : run.faults.first) {
    report["faults"].push_back(
        {{"seconds", seconds}, {"rank", task == kAnyTask ? Json() : Json(task)}, {"cause", cause}});
  }
  for (const RankRecord& rank : run.ranks) {
    report["hosts"].push_back(rank.host);
    report["rows_by_rank"].push_back(rank.rows);
    report["gpus"].push_back(rank.gpus);
    report["ranks"].push_back(rank_json(rank));
  }
  if (run.best_round) report["best_iteration"] = *run.best_round;
  for (const auto& [name, value] : run.parameters) report["parameters"][name] = value;
  report["fingerprints"]["columns"] = run.fingerprints.at(0).value;
  for (const auto& [name, value] : std::span(run.fingerprints).subspan(1))
    report["fingerprints"]["sets"][name] = value;
  for (const auto& [set, metric, scores] : run.curves)
    report["metrics"][fmt::format("{}-{}", set, metric)] = scores;
  return text_of(report, 2) + "\n";
}

// Each rank appears as a process with one thread. Ids start at 1, since pid 0 is the idle task.
std::string trace_json(const RunRecord& run) {
  std::vector<std::string> events;
  for (const RankRecord& rank : run.ranks) {
    const auto name = [&](const char* kind, const std::string& text) {
      events.push_back(text_of({{"ph", "M"},
                                {"pid", rank.task + 1},
                                {"tid", rank.task + 1},
                                {"name", kind},
                                {"args", {{"name", text}}}}));
    };
    name("process_name", rank.name());
    name("thread_name", rank.devices);
    const auto add_spans = [&](const std::vector<Timeline::Span>& spans) {
      for (const auto& [phase, begin, end] : spans) {
        events.push_back(trace_event(rank.task, name_of(phase), begin, end));
      }
    };
    add_spans(rank.time.stages);
    for (const auto& [number, begin, end, waited] : rank.time.rounds) {
      events.push_back(trace_event(
          rank.task, "round", begin, end,
          fmt::format(R"(,"args":{{"round":{},"ms_waiting":{:.3f}}})", number, waited * 1e3)));
    }
    add_spans(rank.time.steps);
  }
  for (const message::Fault& fault : run.faults.first) {
    events.push_back(text_of({{"ph", "i"},
                              {"s", "g"},
                              {"pid", run.ranks[0].task + 1},
                              {"tid", run.ranks[0].task + 1},
                              {"name", "fault"},
                              {"ts", microseconds(fault.seconds)},
                              {"args", {{"cause", describe(fault)}}}}));
  }
  return fmt::format("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n",
                     fmt::join(events, ",\n"));
}

}  // namespace treering
