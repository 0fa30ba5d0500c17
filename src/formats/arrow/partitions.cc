#include "formats/arrow/partitions.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "formats/cells/cells.h"
#include "formats/cells/dates.h"
#include "io/local_path.h"

namespace treering {
namespace {

// DuckDB writes the second.
bool is_null(std::string_view value) {
  return value == "__HIVE_DEFAULT_PARTITION__" || value == "NULL";
}

ValueKind kind_of_value(std::string_view value) {
  if (parse_as<std::int64_t>(value)) return ValueKind::kInteger;
  if (const auto truth = to_truth(value); truth && truth->words == TruthWords::kTrueFalse)
    return ValueKind::kBoolean;
  float unused = 0;
  const CellKind kind = classify(value, unused);
  if (kind == CellKind::kNumber) return ValueKind::kReal;
  if (kind != CellKind::kDate) return ValueKind::kText;
  return kind_of_iso_time(value) == TimeKind::kDate ? ValueKind::kDate : ValueKind::kClock;
}

}  // namespace

std::vector<Partition> partitions_of(std::string_view path) {
  std::vector<std::string> folders = split(path, '/');
  if (!folders.empty()) folders.pop_back();
  std::vector<Partition> partitions;
  for (const std::string& folder : folders) {
    const std::size_t equals = folder.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    Partition found{percent_decoded(folder.substr(0, equals))};
    if (const std::string value = folder.substr(equals + 1); !is_null(value))
      found.value = percent_decoded(value);
    std::erase_if(partitions, [&](const Partition& earlier) { return earlier.key == found.key; });
    partitions.push_back(std::move(found));
  }
  return partitions;
}

std::vector<std::string> partition_keys(const std::string& pattern,
                                        std::span<const DataFile> files) {
  std::vector<std::string> keys;
  for (const DataFile& file : files) {
    // The part of the name that the user has spelt out, up to a whole folder.
    const std::string name = file->name();
    const std::string given = pattern + '/';
    const auto same =
        static_cast<std::size_t>(std::ranges::mismatch(name, given).in1 - name.begin());
    if (same == name.size()) continue;
    const std::size_t below = name.substr(0, same).rfind('/') + 1;
    for (Partition& partition : partitions_of(name.substr(below))) {
      if (std::ranges::count(keys, partition.key) == 0) keys.push_back(std::move(partition.key));
    }
  }
  return keys;
}

ValueKind kind_of_partition(const std::string& key, std::span<const DataFile> files) {
  std::set<ValueKind> kinds;
  std::map<double, std::string> spellings;
  for (const DataFile& file : files) {
    for (const Partition& partition : partitions_of(file->name())) {
      if (partition.key != key || !partition.value) continue;
      const std::string& value = *partition.value;
      kinds.insert(kind_of_value(value));
      // If 1.1 and 1.10 both occur, they are versions.
      if (const auto number = to_number(value);
          number && spellings.try_emplace(*number, value).first->second != value)
        return ValueKind::kText;
    }
  }
  if (kinds.contains(ValueKind::kReal)) kinds.erase(ValueKind::kInteger);
  if (kinds.empty()) return ValueKind::kNull;
  return kinds.size() == 1 ? *kinds.begin() : ValueKind::kText;
}

float number_in_partition(std::string_view value) {
  if (const auto truth = to_truth(value)) return truth->value ? 1 : 0;
  float number = 0;
  classify(value, number);
  return number;
}

}  // namespace treering
