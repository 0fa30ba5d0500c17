#include "train/report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace treering {
namespace {

constexpr double kWidth = 860;
constexpr double kRightEdge = kWidth - 20;
constexpr double kAxisRoom = 40;
constexpr std::size_t kMostPoints = 1000;
constexpr std::size_t kColours = 6;
constexpr std::size_t kLongestLabel = 30;

// A linear map from data values in [low, high] to SVG coordinates in [from, to].
struct Scale {
  double low = 0;
  double high = 1;
  double from = 0;
  double to = 1;

  double operator()(double value) const {
    return high > low ? from + (value - low) / (high - low) * (to - from) : (from + to) / 2;
  }

  // Returns a few tick positions, whose step is 1, 2 or 5 times a power of ten.
  std::vector<double> ticks(double least_step = 0) const {
    const double rough = std::max((high - low) / 7, least_step);
    if (!(high > low) || !std::isnormal(rough)) return {low};
    const double unit = std::pow(10, std::floor(std::log10(rough)));
    double step = 10 * unit;
    for (const double times : {5, 2, 1}) step = times * unit >= rough ? times * unit : step;
    std::vector<double> values;
    for (int i = 0; i < 10 && (std::ceil(low / step) + i) * step <= high; ++i)
      values.push_back((std::ceil(low / step) + i) * step + 0.0);
    return values;
  }
};

std::string picture(double height, std::string_view title, const std::string& body) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", kWidth,
                     height, html_text(title), body);
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y + 4, anchor,
                     html_text(text));
}

std::string line(std::string_view kind, double x1, double y1, double x2, double y2,
                 std::string_view tip = "") {
  return fmt::format(
      R"(<path class="{}" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"><title>{}</title></path>)", kind, x1, y1,
      x2, y2, html_text(tip));
}

std::string bar(std::string_view kind, double left, double right, double top, double height,
                std::string_view tip) {
  return fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}">)"
                     "<title>{}</title></rect>",
                     kind, left, top, std::max(right - left, 0.5), height, html_text(tip));
}

std::string bottom_axis(const Scale& x, double bottom, std::string_view unit, double least_step) {
  std::string svg = label((x.from + x.to) / 2, bottom + 30, "middle", unit);
  for (const double tick : x.ticks(least_step)) {
    svg += line("grid", x(tick), 0, x(tick), bottom);
    svg += label(x(tick), bottom + 12, "middle", fmt::format("{:.9g}", tick));
  }
  return svg;
}

std::string key(std::string_view kind, std::string_view text) {
  return fmt::format(R"(<span class="key"><i class="{}"></i>{}</span>)", kind, html_text(text));
}

// Truncates a label at a UTF-8 character boundary. The bar's tooltip has the full name.
std::string shortened(const std::string& name) {
  std::size_t characters = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool starts = (static_cast<unsigned char>(name[i]) & 0xC0U) != 0x80;
    if (starts && ++characters > kLongestLabel) return name.substr(0, i) + "…";
  }
  return name;
}

// Returns an SVG path, with gaps where a score is not finite. An isolated point shows as a dot.
std::string curve_path(const std::vector<double>& scores, const Scale& x, const Scale& y) {
  const std::size_t points = std::min(scores.size(), kMostPoints);
  std::string path;
  bool drawing = false;
  for (std::size_t point = 0; point < points; ++point) {
    const std::size_t i = points == 1 ? 0 : point * (scores.size() - 1) / (points - 1);
    const bool continues = std::exchange(drawing, std::isfinite(scores[i]));
    if (!drawing) continue;
    path += fmt::format("{}{:.1f} {:.1f}{}", continues ? 'L' : 'M',
                        x(x.low + static_cast<double>(i)), y(scores[i]), continues ? "" : "h0");
  }
  return path;
}

}  // namespace

std::string html_text(std::string_view text) {
  std::string safe;
  for (const char c : printable(text)) {
    const bool special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    safe += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return safe;
}

std::string learning_curves(std::span<const Curve* const> curves, const RunRecord& run) {
  constexpr double kBottom = 240;
  const auto first = static_cast<double>(run.first_round);
  const Scale x{first, first + static_cast<double>(run.rounds) - 1, 80, kRightEdge};
  Scale y{HUGE_VAL, -HUGE_VAL, kBottom - 6, 8};
  for (const Curve* curve : curves) {
    for (const double score : curve->scores) {
      if (!std::isfinite(score)) continue;
      y.low = std::min(y.low, score);
      y.high = std::max(y.high, score);
    }
  }
  if (y.low > y.high) return "<p>There are no finite scores.</p>";
  std::string svg = bottom_axis(x, kBottom, "round", 1);
  for (const double tick : y.ticks()) {
    svg += line("grid", x.from, y(tick), x.to, y(tick));
    svg += label(x.from - 8, y(tick), "end", fmt::format("{:.6g}", tick));
  }
  // The legend shows the scores of the best round, or else of the last.
  const std::uint64_t shown = run.best_round ? *run.best_round - run.first_round : run.rounds - 1;
  std::string keys;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    const std::string colour = fmt::format("c{}", i % kColours);
    svg += fmt::format(R"(<path class="curve {}" d="{}"/>)", colour,
                       curve_path(curves[i]->scores, x, y));
    keys += key(colour, fmt::format("{}: {:.5f}", curves[i]->set, curves[i]->scores.at(shown)));
  }
  if (run.best_round) {
    const double at = x(static_cast<double>(*run.best_round));
    svg += line("best", at, 0, at, kBottom);
    keys += key("best", fmt::format("best round: {}", *run.best_round));
  }
  return fmt::format("<p>{}</p>{}", keys, picture(kBottom + kAxisRoom, curves[0]->metric, svg));
}

std::string importance_chart(std::span<const FeatureGain> features) {
  constexpr double kRow = 20;
  const Scale x{0, features[0].gain, 230, kRightEdge - 70};
  std::string svg;
  double top = 0;
  for (const auto& [name, gain] : features) {
    const double end = gain > 0 ? x(gain) : x.from;
    svg += label(x.from - 8, top + kRow / 2, "end", shortened(name));
    svg += bar("c0", x.from, end, top + 3, kRow - 6, name);
    svg += label(end + 6, top + kRow / 2, "start", fmt::format("{:.4g}", gain));
    top += kRow;
  }
  return picture(top, "total gain by feature", svg);
}

std::string timeline_chart(const RunRecord& run) {
  constexpr double kLabelRoom = 14;
  const std::size_t tasks = run.ranks.back().task + std::size_t{1};
  const double row = std::clamp(900 / static_cast<double>(tasks), 1.0, 26.0);
  const double bottom = row * static_cast<double>(tasks);
  const auto labels_apart = static_cast<std::uint32_t>(std::ceil(kLabelRoom / row));
  const Scale x{0, run.seconds, 80, kRightEdge};
  std::string svg = bottom_axis(x, bottom, "seconds", 0);
  for (const RankRecord& rank : run.ranks) {
    const double top = row * rank.task;
    if (rank.task % labels_apart == 0)
      svg += label(x.from - 8, top + row / 2, "end", fmt::format("rank {}", rank.task));
    for (const auto& [phase, begin, end] : rank.time.stages) {
      const std::string_view name = kPhaseNames.at(static_cast<std::size_t>(phase));
      svg += bar(name, x(begin), x(std::min(end, run.seconds)), top + row / 8, row * 3 / 4,
                 fmt::format("{}: {} for {:.2f} s", rank.name(), name, end - begin));
    }
  }
  for (const message::Fault& fault : run.faults.first) {
    const double at = x(std::clamp(fault.seconds, 0.0, run.seconds));
    const bool of_one = fault.task < tasks;
    svg += line("fault", at, of_one ? row * fault.task : 0, at,
                of_one ? row * (fault.task + 1) : bottom, describe(fault));
  }
  std::string keys;
  for (const std::string_view name :
       std::span(kPhaseNames).first(static_cast<std::size_t>(Phase::kTraining) + 1)) {
    const bool is_of_moves = name == name_of(Phase::kMoving) || name == name_of(Phase::kAside);
    if (!is_of_moves || run.moves.count > 0) keys += key(name, name);
  }
  return fmt::format("<p>{}{}</p>{}", keys, key("fault", "fault"),
                     picture(bottom + kAxisRoom, "what each rank did when", svg));
}

}  // namespace treering
