#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/schema.h"
#include "data/options.h"
#include "data/source.h"

namespace treering {

// What each column of a table is for.
struct Roles {
  // Any other target is a feature's index.
  static constexpr std::int32_t kLabel = -1;
  static constexpr std::int32_t kWeight = -2;
  static constexpr std::int32_t kSkip = -3;

  bool libsvm = false;
  std::vector<std::string> names;  // empty if columns go by position
  std::vector<std::int32_t> targets;
  std::vector<std::uint32_t> categorical;  // features that the user declared so

  std::uint32_t features() const;
  std::vector<std::string> feature_names() const;

  auto fields() { return std::tie(libsvm, names, targets, categorical); }
};

Roles roles_for_training(const Dialect& dialect, const DataOptions& options);
Roles roles_for_prediction(const Dialect& dialect, const DataOptions& options,
                           const Schema& schema);

// Where the training data had no header, its schema is better evidence than the look of a few
// lines: drops a guessed header that would do as a row.
void reconsider_header(Dialect& dialect, const Roles& roles, const Schema& schema);

// The roles of the columns of one file, which may have them in an order of its own.
struct Binding {
  char separator = ',';
  std::vector<std::string> names;
  std::vector<std::int32_t> targets;
  std::uint64_t data_start = 0;  // the first byte after the header
};

enum class Match : std::uint8_t {
  kSameColumns,
  kNeededColumns,  // others may be there, and the weight may not
};

Binding bind_file(const DataFile& file, const Dialect& dialect, const Roles& roles, Match match);

}  // namespace treering
