// Writes the HTML report.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "train/report/charts.h"

namespace treering {
namespace {

constexpr std::size_t kFeaturesShown = 30;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 860px; margin: 2em auto; padding: 0 1em; }
h1, td { overflow-wrap: anywhere; }
h2 { margin-top: 1.8em; border-bottom: 1px solid #8885; }
h3 { margin-bottom: 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .15em 1.2em .15em 0; }
summary { cursor: pointer; margin-top: 1em; }
svg { width: 100%; font-size: 12px; }
text { fill: currentColor; }
rect { fill: var(--c); }
path { fill: none; stroke: var(--c); }
.curve { stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
.key { margin-right: 1.2em; white-space: nowrap; }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; background: var(--c); }
.grid { --c: #8883; }
.best { --c: #888; stroke-dasharray: 4; }
.fault { --c: #e11; stroke-width: 4; }
.starting { --c: #999; }
.aside { --c: #ccc; }
.c0, .training { --c: #2a7fc1; }
.c1, .recovering { --c: #e69f00; }
.c2, .reading { --c: #009e73; }
.c3, .binning { --c: #cc79a7; }
.c4, .moving { --c: #56b4e9; }
.c5 { --c: #d55e00; }
</style>
)";

using Row = std::vector<std::string>;

std::string table(const Row& heads, const std::vector<Row>& rows) {
  std::string html = "<table>";
  const auto add = [&](const Row& row, std::string_view cell) {
    html += "<tr>";
    for (const std::string& text : row)
      html += fmt::format("<{0}>{1}</{0}>", cell, html_text(text));
    html += "</tr>\n";
  };
  if (!heads.empty()) add(heads, "th");
  for (const Row& row : rows) add(row, "td");
  return html + "</table>\n";
}

std::string in_seconds(double seconds) { return fmt::format("{:.2f} s", seconds); }

std::string overview(const RunRecord& run) {
  std::vector<Row> rows = {
      {"data", count_of(run.rows, "row") + ", " + count_of(run.features, "feature")},
      {"trained", count_of(run.rounds, "round") + " in " + in_seconds(run.seconds)},
      {"workers", fmt::format("{} (transport: {})", run.ranks.size(), run.transport)},
      {"faults survived", std::to_string(run.faults.count)},
      {"model's SHA-256", run.model_sha256},
      {"treering", std::string(version())}};
  if (run.resumed_from > 0)
    rows.push_back({"taken from a checkpoint", count_of(run.resumed_from, "round")});
  return table({}, rows);
}

std::string curves_section(const RunRecord& run) {
  std::string html = "<h2>Learning curves</h2>\n";
  std::vector<std::string> shown;
  for (const Curve& first : run.curves) {
    if (std::ranges::count(shown, first.metric) > 0) continue;
    shown.push_back(first.metric);
    std::vector<const Curve*> curves;
    for (const Curve& curve : run.curves) {
      if (curve.metric == first.metric) curves.push_back(&curve);
    }
    html += fmt::format("<h3>{}</h3>{}\n", html_text(first.metric), learning_curves(curves, run));
  }
  return shown.empty() ? html + "<p>Nothing was scored.</p>\n" : html;
}

std::string importance_section(std::span<const FeatureGain> features) {
  const std::string heading = "<h2>Feature importance</h2>\n";
  if (features.empty()) return heading + "<p>No tree has a split.</p>\n";
  const std::size_t shown = std::min(features.size(), kFeaturesShown);
  return fmt::format("{}<p>Total gain, for {} of the {} in use.</p>{}\n", heading, shown,
                     count_of(features.size(), "feature"), importance_chart(features.first(shown)));
}

std::string timeline_section(const RunRecord& run) {
  std::string html = "<h2>Timeline</h2>\n" + timeline_chart(run);
  if (run.faults.count == 0) return html;
  std::vector<Row> rows;
  rows.reserve(run.faults.first.size());
  for (const message::Fault& fault : run.faults.first)
    rows.push_back({in_seconds(fault.seconds), describe(fault)});
  return html + "<p>A process that was lost has left no record, so its time is blank.</p>" +
         table({"at", "fault"}, rows);
}

std::string moves_section(const RowMoves& moves) {
  if (moves.count == 0) return "";
  std::vector<Row> rows;
  rows.reserve(moves.first.size());
  for (const RowMove& move : moves.first)
    rows.push_back({in_seconds(move.seconds), describe(move)});
  return "<h2>Moves of rows</h2>\n" + table({"at", "move"}, rows);
}

std::string ranks_section(const RunRecord& run) {
  std::vector<Row> phases;
  const std::vector<double> seconds = run.seconds_by_phase();
  for (std::size_t i = 0; i < kStagesAndSteps; ++i) {
    const bool is_part = static_cast<Phase>(i) > Phase::kTraining;
    phases.push_back({fmt::format("{}{}", is_part ? "training: " : "", kPhaseNames.at(i)),
                      in_seconds(seconds[i])});
  }
  phases.push_back({"waiting for peers, within all those", in_seconds(run.seconds_waited())});
  std::vector<Row> ranks;
  for (const RankRecord& rank : run.ranks) {
    const bool slowest = run.ranks.size() > 1 && &rank == &run.slowest();
    ranks.push_back(
        {std::to_string(rank.task), rank.host, rank.devices,
         rank.is_aside ? "0 (set aside)" : std::to_string(rank.rows),
         fmt::format("{:.1f} ms{}", 1e3 * rank.seconds_per_round(), slowest ? " (slowest)" : ""),
         in_seconds(rank.waited),
         fmt::format("{:.1f} MB", static_cast<double>(rank.bytes_sent) / 1e6)});
  }
  return "<h2>Time by phase</h2>\n" + table({}, phases) + "<h2>Ranks</h2>\n" +
         table({"rank", "host", "devices", "rows", "own work a round", "waiting", "sent"}, ranks);
}

std::string settings_section(std::string_view title, const std::vector<Setting>& settings) {
  std::vector<Row> rows;
  rows.reserve(settings.size());
  for (const auto& [name, value] : settings) rows.push_back({name, value});
  return fmt::format("<details><summary>{}</summary>{}</details>\n", title, table({}, rows));
}

}  // namespace

std::string report_html(const RunRecord& run) {
  return fmt::format(
             "{0}<title>{1}</title>\n<h1>{1}</h1>\n", kHead,
             html_text(run.model_path.empty() ? "Training" : "Training of " + run.model_path)) +
         overview(run) + curves_section(run) + importance_section(run.importance) +
         timeline_section(run) + moves_section(run.moves) + ranks_section(run) +
         settings_section("Parameters", run.parameters) +
         settings_section("Fingerprints of the data", run.fingerprints) + "</html>\n";
}

}  // namespace treering
