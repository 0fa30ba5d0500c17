#include "formats/markers.h"

#include <algorithm>

#include "base/error.h"
#include "base/reading.h"

namespace treering {
namespace {

template <class T>
void add_distinct(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Markers markers_of(const DataOptions& options, const Spelling& spelling) {
  Markers found;
  if (options.missing) found.numbers.push_back(narrow(*options.missing));
  for (const std::string& word : options.missing_words) {
    float value = 0;
    const CellKind kind = classify(word, value, {spelling.point, spelling.thousands});
    if (kind == CellKind::kNumber) {
      found.numbers.push_back(value);
    } else if (const std::optional<double> number = to_number(word)) {
      if (!std::isnan(*number)) found.numbers.push_back(narrow(*number));
    } else if (kind == CellKind::kDate || to_truth(word)) {
      found.words.push_back(word);
    }
  }
  Markers sorted;
  add_markers(sorted, found);
  return sorted;
}

void add_markers(Markers& markers, const Markers& more) {
  add_distinct(markers.numbers, more.numbers);
  add_distinct(markers.words, more.words);
  if (markers.numbers.size() + markers.words.size() <= kMaxMarkers) return;
  refuse("a model can have at most {} markers of missing values; leave such cells empty instead",
         kMaxMarkers);
}

bool is_marker(const Markers& markers, std::string_view cell, CellKind kind, float value) {
  if (kind == CellKind::kNumber || std::isinf(value))
    return std::ranges::binary_search(markers.numbers, value);
  return std::ranges::binary_search(markers.words, cell);
}

}  // namespace treering
