#include "formats/roles.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/phrase.h"
#include "base/text.h"
#include "formats/column_names.h"

namespace treering {
namespace {

// "a, b and c"
Phrase list_options(const std::vector<std::string>& names) {
  Phrase list = Option{names.front()};
  for (std::size_t i = 1; i < names.size(); ++i)
    list += phrase("{}{}", i + 1 < names.size() ? ", " : " and ", Option{names[i]});
  return list;
}

Phrase list_columns(const Dialect& dialect) {
  const std::vector<std::string>& header = dialect.layout.header;
  const bool quoted = header[0].starts_with('\'') && header.back().ends_with('\'');
  return phrase("Its columns are {}{}", quote_list(header),
                quoted ? phrase("\n  next: add {}", Option{"quote", "single"}) : "");
}

using Columns = std::vector<std::size_t>;

// A column of vectors stands for all of its items.
Columns find_items(const Dialect& dialect, const Option& option, const std::string& name) {
  const auto& vectors = dialect.layout.vectors;
  const auto vector = std::ranges::find(vectors, name, &Layout::Vector::name);
  if (vector == vectors.end()) return {find_column(dialect, option, name)};
  Columns items(vector->width);
  std::iota(items.begin(), items.end(), vector->first);
  return items;
}

// `list` is one name if the header has it, commas and all. Otherwise its commas separate names.
Columns find_columns(const Dialect& dialect, const Option& option, const std::string& list) {
  if (const auto named = find_name(dialect.layout.header, list)) return {*named};
  const std::vector<std::string> names = split_fields(list);
  if (names.empty() || std::ranges::count(names, "") > 0) {
    throw OptionError(phrase("{} {}: give columns, with commas between them", option, quote(list)));
  }
  Columns columns;
  for (const std::string& name : names)
    std::ranges::copy(find_items(dialect, option, name), std::back_inserter(columns));
  return columns;
}

Columns find_labels(const Dialect& dialect, const DataOptions& options) {
  if (options.label) return find_columns(dialect, {"label"}, *options.label);
  if (options.default_label == DefaultLabel::kNone) return {};
  if (dialect.layout.header.empty()) {
    return options.default_label == DefaultLabel::kNamed ? Columns{} : Columns{0};
  }
  for (const std::string_view name : kLabelNames) {
    if (const auto named = find_name(dialect.layout.header, std::string(name))) return {*named};
    if (std::ranges::count(dialect.layout.vectors, name, &Layout::Vector::name) > 0)
      return find_items(dialect, {"label"}, std::string(name));
  }
  if (options.default_label != DefaultLabel::kRequired) return {};
  throw OptionError(
      phrase("{} has no column named 'label' or 'target'; say which to predict with {}. {}",
             dialect.path, Option{"label"}, list_columns(dialect)));
}

Columns find_margins(const Dialect& dialect, const DataOptions& options) {
  if (!options.base_margin) return {};
  return find_columns(dialect, {"base-margin"}, *options.base_margin);
}

// Gives each column the role that the options name for it. The other columns become the features.
Roles assign(const Dialect& dialect, const DataOptions& options, const Columns& labels) {
  Roles roles{.names = dialect.layout.header,
              .targets = std::vector<std::int32_t>(dialect.layout.width)};
  const auto give = [&](std::size_t column, std::int32_t role) {
    if (const std::int32_t before = std::exchange(roles.targets[column], role);
        before != 0 && before != role) {
      throw OptionError(
          phrase("column {} has two of the roles {}; give it one",
                 roles.names.empty() ? std::to_string(column) : quote(roles.names[column]),
                 list_options({"label", "weight", "group", "base-margin", "ignore"})));
    }
  };
  const auto give_each = [&](const Columns& columns, std::int32_t role) {
    for (const std::size_t column : columns) give(column, role--);
    return static_cast<std::uint32_t>(columns.size());
  };
  roles.form.labels = give_each(labels, Roles::kLabel);
  roles.form.margins = give_each(find_margins(dialect, options), Roles::kMargin);
  if (options.weight) give(find_column(dialect, {"weight"}, *options.weight), Roles::kWeight);
  if (options.group) {
    give(find_column(dialect, {"group"}, *options.group), Roles::kQuery);
    roles.form.queries = QueryIds::kRequired;
  }
  for (const std::string& name : options.ignore) {
    for (const std::size_t column : find_items(dialect, {"ignore"}, name))
      give(column, Roles::kSkip);
  }
  // A column with no name is the row index that pandas and R write, or a trailing separator.
  for (std::size_t column = 0; column < roles.names.size(); ++column) {
    const std::string& name = roles.names[column];
    const bool is_index =
        name.empty() || std::ranges::count(dialect.layout.index_columns, name) > 0;
    if (is_index && roles.targets[column] == 0) give(column, Roles::kSkip);
  }
  std::int32_t features = 0;
  for (std::int32_t& target : roles.targets) {
    if (target == 0) target = features++;
  }
  return roles;
}

void check_libsvm(const Dialect& dialect, const DataOptions& options,
                  std::span<const FeatureInfo> features) {
  const auto has_names = [](const FeatureInfo& info) { return !info.categories.names.empty(); };
  if (std::ranges::any_of(features, has_names)) {
    refuse("{} is libsvm, but the model has categorical features; give it a table", dialect.path);
  }
  if (options.label.value_or("0") != "0" || options.group.value_or("qid") != "qid" ||
      options.weight || options.base_margin || !options.ignore.empty() ||
      !options.categorical.empty() || !options.missing_words.empty()) {
    throw OptionError(phrase(
        "{} is libsvm, whose label comes first and whose query is its qid; {} are for tables",
        dialect.path,
        list_options(
            {"label", "weight", "group", "base-margin", "ignore", "categorical", "missing"})));
  }
}

Roles libsvm_roles(const Dialect& dialect, const DataOptions& options, const LabelRule& rule) {
  RowForm form{.labels = dialect.labels,
               .weighted_labels = options.weighted_labels,
               .first_index = options.first_index};
  if (options.default_label == DefaultLabel::kRequired) form.labels = std::max(form.labels, 1U);
  if (options.default_label == DefaultLabel::kNone) form.labels = 0;
  if (options.keep_queries) {
    form.queries = dialect.queries ? QueryIds::kRequired : QueryIds::kRefused;
  }
  if (rule.queries || options.group) form.queries = QueryIds::kRequired;
  return {.libsvm = true, .form = form};
}

void check_label_count(std::uint32_t labels, const LabelRule& rule, const std::string& path) {
  if (labels <= (rule.interval ? 2U : 1U) || (rule.several && !rule.interval)) return;
  throw OptionError(phrase(
      "each row of {} has {} labels, but this objective takes {}; check {} and objective", path,
      labels, rule.interval ? "one, or a lower and an upper bound" : "one", Option{"label"}));
}

void require_width(Roles& roles, const Schema& schema, const Dialect& dialect) {
  const std::string& path = dialect.path;
  if (roles.features() == schema.features + 1 && roles.may_end_with_separator(dialect))
    roles.targets.pop_back();
  if (roles.features() == schema.features) return;
  throw OptionError(phrase("{} has {}, but the model has {}; name the other columns with {}", path,
                           count_of(roles.features(), "feature column"), schema.features,
                           list_options({"label", "ignore"})));
}

// Renumbers the features so that they have the model's order.
void follow_model(Roles& roles, const Schema& known, const Dialect& dialect) {
  if (roles.names.empty() || known.names.empty()) return require_width(roles, known, dialect);
  const std::string& path = dialect.path;
  std::map<std::string_view, std::int32_t> absent;
  for (const std::string& name : known.names) {
    absent.emplace(name, static_cast<std::int32_t>(absent.size()));
  }
  for (std::size_t column = 0; column < roles.names.size(); ++column) {
    if (roles.targets[column] < 0) continue;
    const std::string& name = roles.names[column];
    if (const auto feature = absent.extract(name)) {
      roles.targets[column] = feature.mapped();
    } else if (std::ranges::count(known.names, name) > 0) {
      refuse("{} has two columns named {}; rename one", path, quote(name));
    } else {
      throw OptionError(phrase("{} has a column {} that the model lacks; leave it out with {}",
                               path, quote(name), Option{"ignore"}));
    }
  }
  if (absent.empty()) return;
  refuse("the model has the feature {}, but the features of {} are {}",
         quote(absent.begin()->first), path, quote_list(roles.feature_names()));
}

Roles table_roles(const Dialect& dialect, const DataOptions& options,
                  const std::optional<Schema>& known) {
  if (dialect.layout.width == 1 && !dialect.container &&
      options.default_label == DefaultLabel::kRequired) {
    throw OptionError(
        phrase("{} has only one column; say what separates its columns with {}, or add {}",
               dialect.path, Option{"delimiter"}, Option{"format", "libsvm"}));
  }
  Roles roles = assign(dialect, options, find_labels(dialect, options));
  if (roles.features() == 0) refuse("no column of {} is left to learn from", dialect.path);
  if (known) follow_model(roles, *known, dialect);
  const Option categorical{"categorical"};
  for (const std::string& name : options.categorical) {
    const std::int32_t target = roles.targets[find_column(dialect, categorical, name)];
    if (target < 0)
      throw OptionError(phrase("{} {}: that column is not a feature", categorical, quote(name)));
    roles.categorical.push_back(static_cast<std::uint32_t>(target));
    if (known && !known->categorical(roles.categorical.back())) {
      throw OptionError(phrase("{} {}: the model has numbers there; leave the option out",
                               categorical, quote(name)));
    }
  }
  return roles;
}

Roles named_as_in(const Schema& schema, const Dialect& dialect, const DataOptions& options) {
  Roles roles{.names = schema.names};
  for (std::uint32_t i = 0; i < schema.features; ++i) {
    roles.targets.push_back(static_cast<std::int32_t>(i));
  }
  for (const std::size_t column : find_margins(dialect, options)) {
    const std::string& name = dialect.layout.header[column];
    if (std::ranges::count(roles.names, name) > 0) {
      throw OptionError(
          phrase("{} {}: that column is one of the model's features, or is given twice",
                 Option{"base-margin"}, quote(name)));
    }
    roles.names.push_back(name);
    roles.targets.push_back(Roles::kMargin - static_cast<std::int32_t>(roles.form.margins++));
  }
  return roles;
}

}  // namespace

std::size_t find_column(const Dialect& dialect, const Option& option, const std::string& name) {
  if (const auto named = find_name(dialect.layout.header, name)) return *named;
  const auto index = parse_as<std::size_t>(name);
  if (index && *index < dialect.layout.width) return *index;
  if (dialect.layout.header.empty()) {
    throw OptionError(phrase(
        "{} {}: {} has no header, so give a column's index from 0 to {} (or {}, if its "
        "first line is one)",
        option, quote(name), dialect.path, dialect.layout.width - 1, Option{"header", "yes"}));
  }
  throw OptionError(phrase("{} {}: {} has no such column. {}", option, quote(name), dialect.path,
                           list_columns(dialect)));
}

std::uint32_t Roles::features() const {
  return static_cast<std::uint32_t>(
      std::ranges::count_if(targets, [](std::int32_t target) { return target >= 0; }));
}

bool Roles::may_end_with_separator(const Dialect& dialect) const {
  return names.empty() && dialect.layout.trailing_separators && targets.back() > 0 &&
         std::ranges::count(categorical, static_cast<std::uint32_t>(targets.back())) == 0;
}

std::vector<std::string> Roles::feature_names() const {
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (targets[i] >= 0) kept.push_back(names[i]);
  }
  return kept;
}

Roles roles_for_training(const Dialect& dialect, const DataOptions& options, const LabelRule& rule,
                         const std::optional<Schema>& known) {
  if (dialect.libsvm) check_libsvm(dialect, options, known.value_or(Schema{}).info);
  Roles roles =
      dialect.libsvm ? libsvm_roles(dialect, options, rule) : table_roles(dialect, options, known);
  check_label_count(roles.form.labels, rule, dialect.path);
  if (rule.queries && roles.form.queries != QueryIds::kRequired) {
    throw OptionError(
        phrase("ranking needs queries; name the column of {} that has their ids with {}",
               dialect.path, Option{"group"}));
  }
  return roles;
}

Roles roles_for_prediction(const Dialect& dialect, const DataOptions& options,
                           const Schema& schema) {
  if (dialect.libsvm) {
    check_libsvm(dialect, options, schema.info);
    return {.libsvm = true};
  }
  if (!dialect.layout.header.empty() && !schema.names.empty())
    return named_as_in(schema, dialect, options);
  Roles roles = assign(dialect, options, options.label ? find_labels(dialect, options) : Columns{});
  for (std::int32_t& target : roles.targets) {
    if (target < 0 && target > Roles::kMargin) target = Roles::kSkip;
  }
  roles.form = {.margins = roles.form.margins};
  require_width(roles, schema, dialect);
  return roles;
}

void reconsider_header(Dialect& dialect, const Roles& roles, const Schema& schema) {
  if (!dialect.layout.header_is_guess || !schema.names.empty()) return;
  bool familiar = false;
  for (std::size_t i = 0; i < std::min(roles.targets.size(), dialect.layout.header.size()); ++i) {
    if (roles.targets[i] < 0) continue;
    const auto feature = static_cast<std::size_t>(roles.targets[i]);
    const bool word = is_word(dialect.layout.header[i]);
    if (word && !schema.categorical(feature)) return;
    familiar =
        familiar || !word ||
        std::ranges::count(schema.info[feature].categories.names, dialect.layout.header[i]) > 0;
  }
  if (!familiar) return;
  dialect.layout.header.clear();
  dialect.layout.header_line.clear();
  dialect.layout.data_start = dialect.layout.table_start;
}

}  // namespace treering
