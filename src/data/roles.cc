#include "data/roles.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "data/cells.h"

namespace treering {
namespace {

// An exact match, or else one in another letter case.
std::optional<std::size_t> find_name(const std::vector<std::string>& header,
                                     const std::string& name) {
  auto found = std::ranges::find(header, name);
  if (found == header.end()) found = std::ranges::find(header, lower_case(name), lower_case);
  if (found == header.end()) return std::nullopt;
  return static_cast<std::size_t>(found - header.begin());
}

std::size_t find_column(const Dialect& dialect, std::string_view option, const std::string& name) {
  if (const auto named = find_name(dialect.header, name)) return *named;
  const auto index = parse_as<std::size_t>(name);
  if (index && *index < dialect.width) return *index;
  if (dialect.header.empty()) {
    refuse(
        "{} {}: {} has no header, so give a column's index from 0 to {} (or --header, if its "
        "first line is one)",
        option, quote(name), dialect.path, dialect.width - 1);
  }
  refuse("{} {}: {} has no such column. Its columns are {}", option, quote(name), dialect.path,
         quote_list(dialect.header));
}

std::size_t find_label(const Dialect& dialect, const DataOptions& options) {
  if (options.label) return find_column(dialect, "--label", *options.label);
  if (dialect.header.empty()) return 0;
  for (const std::string_view name : kLabelNames) {
    if (const auto named = find_name(dialect.header, std::string(name))) return *named;
  }
  refuse(
      "{} has no column named 'label' or 'target'; say which to predict with --label. Its "
      "columns are {}",
      dialect.path, quote_list(dialect.header));
}

// Numbers as features the columns that the options leave over.
Roles assign(const Dialect& dialect, const DataOptions& options, std::optional<std::size_t> label) {
  Roles roles{.names = dialect.header, .targets = std::vector<std::int32_t>(dialect.width)};
  const auto give = [&](std::size_t column, std::int32_t role) {
    if (const std::int32_t before = std::exchange(roles.targets[column], role);
        before != 0 && before != role) {
      refuse("column {} has two of the roles --label, --weight and --ignore; give it one",
             roles.names.empty() ? std::to_string(column) : quote(roles.names[column]));
    }
  };
  if (label) give(*label, Roles::kLabel);
  if (options.weight) give(find_column(dialect, "--weight", *options.weight), Roles::kWeight);
  for (const std::string& name : options.ignore) {
    give(find_column(dialect, "--ignore", name), Roles::kSkip);
  }
  // A column with no name is the row index that pandas and R write, or a trailing separator.
  for (std::size_t column = 0; column < roles.names.size(); ++column) {
    if (roles.names[column].empty() && roles.targets[column] == 0) give(column, Roles::kSkip);
  }
  std::int32_t features = 0;
  for (std::int32_t& target : roles.targets) {
    if (target == 0) target = features++;
  }
  return roles;
}

Roles libsvm_roles(const Dialect& dialect, const DataOptions& options) {
  if (options.label.value_or("0") != "0" || options.weight || !options.ignore.empty() ||
      !options.categorical.empty()) {
    refuse(
        "{} is libsvm, whose label comes first; --label, --weight, --ignore and --categorical "
        "are for tables",
        dialect.path);
  }
  return {.libsvm = true};
}

std::vector<std::int32_t> match_by_name(const std::string& path,
                                        const std::vector<std::string>& header, const Roles& roles,
                                        Match match) {
  std::map<std::string_view, std::int32_t> wanted;
  for (std::size_t i = 0; i < roles.names.size(); ++i) {
    if (roles.targets[i] != Roles::kSkip) wanted.emplace(roles.names[i], roles.targets[i]);
  }
  std::map<std::string_view, std::int32_t> absent = wanted;
  std::vector<std::int32_t> targets;
  for (const std::string& name : header) {
    const auto found = wanted.find(name);
    targets.push_back(found == wanted.end() ? Roles::kSkip : found->second);
    if (found != wanted.end() && absent.erase(name) == 0) {
      refuse("{} has two columns named {}; rename one", path, quote(name));
    }
    if (found == wanted.end() && match == Match::kSameColumns &&
        std::ranges::find(roles.names, name) == roles.names.end()) {
      refuse("{} has a column {} that the first file lacks; give all files the same columns", path,
             quote(name));
    }
  }
  for (const auto& [name, target] : absent) {
    if (target == Roles::kWeight && match == Match::kNeededColumns) continue;
    refuse("{} lacks the column {}. Its columns are {}", path, quote(name), quote_list(header));
  }
  return targets;
}

}  // namespace

std::uint32_t Roles::features() const {
  return static_cast<std::uint32_t>(
      std::ranges::count_if(targets, [](std::int32_t target) { return target >= 0; }));
}

std::vector<std::string> Roles::feature_names() const {
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (targets[i] >= 0) kept.push_back(names[i]);
  }
  return kept;
}

Roles roles_for_training(const Dialect& dialect, const DataOptions& options) {
  if (dialect.libsvm) return libsvm_roles(dialect, options);
  if (dialect.width == 1) {
    refuse("{} has only one column; separate columns with commas, tabs, semicolons or bars",
           dialect.path);
  }
  Roles roles = assign(dialect, options, find_label(dialect, options));
  if (roles.features() == 0) refuse("no column of {} is left to learn from", dialect.path);
  for (const std::string& name : roles.feature_names()) {
    if (is_utf8(name)) continue;
    refuse("the column name {} in {} is not UTF-8; convert the file with iconv first", quote(name),
           dialect.path);
  }
  for (const std::string& name : options.categorical) {
    const std::int32_t target = roles.targets[find_column(dialect, "--categorical", name)];
    if (target < 0) refuse("--categorical {}: that column is not a feature", quote(name));
    roles.categorical.push_back(static_cast<std::uint32_t>(target));
  }
  return roles;
}

Roles roles_for_prediction(const Dialect& dialect, const DataOptions& options,
                           const Schema& schema) {
  if (dialect.libsvm && schema.has_categories()) {
    refuse("{} is libsvm, but the model has categorical features; give it a table", dialect.path);
  }
  if (dialect.libsvm) return libsvm_roles(dialect, options);
  if (!dialect.header.empty() && !schema.names.empty()) {
    Roles roles{.names = schema.names};
    for (std::uint32_t i = 0; i < schema.features; ++i) {
      roles.targets.push_back(static_cast<std::int32_t>(i));
    }
    return roles;
  }
  std::optional<std::size_t> label;
  if (options.label) label = find_label(dialect, options);
  Roles roles = assign(dialect, options, label);
  for (std::int32_t& target : roles.targets) {
    if (target < 0) target = Roles::kSkip;
  }
  if (roles.features() != schema.features) {
    refuse("{} has {}, but the model has {}; name the other columns with --label and --ignore",
           dialect.path, count_of(roles.features(), "feature column"), schema.features);
  }
  return roles;
}

void reconsider_header(Dialect& dialect, const Roles& roles, const Schema& schema) {
  if (!dialect.header_is_guess || !schema.names.empty()) return;
  bool familiar = false;
  for (std::size_t i = 0; i < std::min(roles.targets.size(), dialect.header.size()); ++i) {
    if (roles.targets[i] < 0) continue;
    const auto feature = static_cast<std::size_t>(roles.targets[i]);
    float unused = 0;
    const bool word = classify(dialect.header[i], unused) == CellKind::kWord;
    if (word && !schema.categorical(feature)) return;
    familiar = familiar || !word ||
               std::ranges::count(schema.info[feature].categories.names, dialect.header[i]) > 0;
  }
  if (familiar) dialect.header.clear();
}

Binding bind_file(const DataFile& file, const Dialect& dialect, const Roles& roles, Match match) {
  if (dialect.libsvm != roles.libsvm) {
    refuse("{} is {}, but the training data is not; write both in one format", file.path,
           dialect.libsvm ? "libsvm" : "a table");
  }
  Binding binding{dialect.separator, roles.names, roles.targets};
  const FirstLine first = read_first_line(file, dialect.separator);
  // Later files may repeat the header, in any order, or carry on without one.
  const bool has_header = !dialect.header.empty() &&
                          (file.path == dialect.path || mostly_names(first.fields, dialect.header));
  if (!has_header) return binding;
  binding.data_start = first.end;
  if (!roles.names.empty()) {
    binding.names = first.fields;
    binding.targets = match_by_name(file.path, first.fields, roles, match);
  } else if (match == Match::kSameColumns) {
    refuse("{} has a header, but the first worker's file has none", file.path);
  }
  return binding;
}

}  // namespace treering
