#include <array>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/reading.h"
#include "base/text.h"
#include "model/editing.h"
#include "model/json.h"
// Stores a model's class names and its Reading (missing markers, time features, base margins) as
// attributes of its file. XGBoost preserves these attributes but ignores them.
#include "model/tree_walk.h"

namespace treering {
namespace {

constexpr const char* kClassesAttribute = "treering_classes";
constexpr const char* kMissingAttribute = "treering_missing";
constexpr const char* kTimesAttribute = "treering_times";
constexpr const char* kMarginAttribute = "treering_base_margin";

constexpr std::array<std::pair<const char*, TimeKind>, 2> kTimeKinds = {
    {{"date", TimeKind::kDate}, {"time", TimeKind::kClock}}};

// Numbers are written as text, since JSON has no infinity.
std::string markers_text(const Markers& markers) {
  Json list = Json::array();
  for (const float number : markers.numbers) list.push_back(fmt::format("{}", number));
  for (const std::string& word : markers.words) list.push_back(word);
  return list.dump();
}

Markers parse_markers(const std::string& text) {
  const Json list = Json::parse(text, nullptr, false);
  if (!list.is_array() || list.size() > kMaxMarkers ||
      !std::ranges::all_of(list, &Json::is_string)) {
    refuse(R"(the attribute {} must be a JSON list of at most {} texts, such as ["-999"])",
           kMissingAttribute, kMaxMarkers);
  }
  std::set<float> numbers;
  std::set<std::string> words;
  for (const std::string& word : list.get<std::vector<std::string>>()) {
    const std::optional<float> number = parse_as<float>(word);
    if (!number) words.insert(word);
    if (number && !std::isnan(*number)) numbers.insert(*number + 0.0F);
  }
  return {{numbers.begin(), numbers.end()}, {words.begin(), words.end()}};
}

std::string times_text(const std::vector<TimeFeature>& times) {
  Json lists = Json::object();
  for (const auto& [name, kind] : kTimeKinds) {
    for (const TimeFeature& time : times) {
      if (time.kind == kind) lists[name].push_back(time.feature);
    }
  }
  return lists.dump();
}

std::vector<TimeFeature> parse_times(const std::string& text, const Schema& schema) {
  const auto require = [&](bool sound) {
    if (sound) return;
    refuse(R"(the attribute {} must list numeric features, once each and by index, as in )"
           R"({{"date": [0, 3], "time": [1]}})",
           kTimesAttribute);
  };
  Json lists = Json::parse(text, nullptr, false);
  require(lists.is_object());
  std::vector<TimeFeature> times;
  for (const auto& [name, kind] : kTimeKinds) {
    if (!lists.contains(name)) continue;
    require(lists.at(name).is_array());
    for (const Json& index : lists.at(name)) {
      require(index.is_number_unsigned() && index.get<std::uint64_t>() < schema.features);
      times.push_back({index.get<std::uint32_t>(), kind});
      require(!schema.categorical(times.back().feature));
    }
    lists.erase(name);
  }
  std::ranges::sort(times, {}, &TimeFeature::feature);
  require(lists.empty() &&
          std::ranges::adjacent_find(times, {}, &TimeFeature::feature) == times.end());
  return times;
}

// Guesses whether a feature's thresholds could be a date or a time of day, in seconds. The bounds
// exclude other numeric forms of time: minutes, 1405, days since any year, 20240309, and
// milliseconds or finer.
TimeKind time_suited_to(float largest_threshold) {
  constexpr float kLatestHoursAndMinutes = 2400;
  constexpr float kDay = 86'400;
  constexpr float kYear = 365.25F * kDay;
  // A split that only separates missing values has a threshold of up to twice the largest value.
  if (largest_threshold > 2 * kYear && largest_threshold < 2 * (10'000 - 1970) * kYear)
    return TimeKind::kDate;
  return largest_threshold > kLatestHoursAndMinutes && largest_threshold <= 2 * kDay
             ? TimeKind::kClock
             : TimeKind::kNone;
}

}  // namespace

std::map<std::string, std::string> attributes_of(const Model& model) {
  std::map<std::string, std::string> attributes = model.attributes;
  if (!model.schema.classes.empty())
    attributes[kClassesAttribute] = Json(model.schema.classes).dump();
  const Reading& reading = model.schema.reading;
  if (reading.missing != Markers{}) attributes[kMissingAttribute] = markers_text(reading.missing);
  if (!reading.times.empty()) attributes[kTimesAttribute] = times_text(reading.times);
  if (reading.base_margins) attributes[kMarginAttribute] = "required";
  return attributes;
}

void set_attribute(Model& model, const std::string& name, const std::optional<std::string>& value) {
  Reading& reading = model.schema.reading;
  if (name == kMissingAttribute) {
    reading.missing = parse_markers(value.value_or("[]"));
  } else if (name == kTimesAttribute) {
    reading.times = parse_times(value.value_or("{}"), model.schema);
    find_possible_times(model);
  } else if (name == kMarginAttribute) {
    if (value && *value != "required") refuse("the attribute {} can only be 'required'", name);
    reading.base_margins = value.has_value();
  } else if (name == kClassesAttribute) {
    const Json names = Json::parse(value.value_or("[]"), nullptr, false);
    if (!names.is_array() || !std::ranges::all_of(names, &Json::is_string))
      refuse("the attribute {} must be a JSON list of text", name);
    model.schema.classes = names.get<std::vector<std::string>>();
  } else if (value) {
    model.attributes[name] = *value;
  } else {
    model.attributes.erase(name);
  }
}

void find_possible_times(Model& model) {
  std::unordered_map<std::uint32_t, float> largest;
  for_each_split(model.trees, [&](const Node& node) {
    if (node.categorical) return;
    // A threshold of +-FLT_MAX only separates missing values, and says nothing about the scale.
    if (!(std::abs(node.value) < std::numeric_limits<float>::max())) return;
    float& so_far = largest[node.feature];
    so_far = std::max(so_far, std::abs(node.value));
  });
  std::vector<TimeFeature>& possible = model.schema.reading.possible_times.emplace();
  possible.reserve(largest.size());
  for (const auto& [feature, threshold] : largest)
    possible.push_back({feature, time_suited_to(threshold)});
  std::ranges::sort(possible, {}, &TimeFeature::feature);
}

}  // namespace treering
