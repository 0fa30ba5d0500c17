#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/phrase.h"
#include "base/schema.h"
#include "formats/dialect.h"
#include "formats/label_rule.h"
#include "formats/options.h"

namespace treering {

enum class QueryIds : std::uint8_t {
  kIgnored,
  kRequired,
  kRefused,  // the first row has no id, so no other row may have one
};

// What each row has besides its features.
struct RowForm {
  std::uint32_t labels = 0;
  std::uint32_t margins = 0;
  QueryIds queries = QueryIds::kIgnored;
  bool weighted_labels = false;  // see DataOptions for this and `first_index`
  std::uint32_t first_index = 0;
  bool signed_labels = false;  // libsvm's -1 is the class 0

  auto fields() {
    return std::tie(labels, margins, queries, weighted_labels, first_index, signed_labels);
  }
};

// What each column of a table is for.
struct Roles {
  // Any other target is a feature's index.
  static constexpr std::int32_t kSkip = -1;
  static constexpr std::int32_t kWeight = -2;
  static constexpr std::int32_t kQuery = -3;
  static constexpr std::int32_t kLabel = -4;  // the first label; later ones count down
  static constexpr std::int32_t kMargin =
      -(1 << 30);  // the first base margin; later ones count down

  bool libsvm = false;
  std::vector<std::string> names;  // empty if columns go by position
  std::vector<std::int32_t> targets;
  std::vector<std::uint32_t> categorical;  // the features that the user declared categorical
  RowForm form;

  std::uint32_t features() const;
  std::vector<std::string> feature_names() const;

  // Whether the last column may be no more than a separator at the end of each line. With no
  // header, it looks like a feature that is always missing.
  bool may_end_with_separator(const Dialect& dialect) const;

  auto fields() { return std::tie(libsvm, names, targets, categorical, form); }
};

// Finds a column by its name or else its index, and refuses one that the table lacks.
std::size_t find_column(const Dialect& dialect, const Option& option, const std::string& name);

// With a `known` schema, the features are those of its model.
Roles roles_for_training(const Dialect& dialect, const DataOptions& options, const LabelRule& rule,
                         const std::optional<Schema>& known);
Roles roles_for_prediction(const Dialect& dialect, const DataOptions& options,
                           const Schema& schema);

// Drops a guessed header that would also be a valid row under `schema`. If the training data had no
// header, its schema is better evidence than the first lines of this file.
void reconsider_header(Dialect& dialect, const Roles& roles, const Schema& schema);

}  // namespace treering
