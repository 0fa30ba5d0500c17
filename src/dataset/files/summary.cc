// The part of Loader that tells the user what was understood of the training data.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/text.h"
#include "dataset/files/loader.h"
#include "dataset/tables/identifiers.h"
#include "formats/parsers.h"

namespace treering {
namespace {

std::string describe_labels(const Roles& roles) {
  std::vector<std::string> columns(roles.form.labels);
  for (std::size_t column = 0; column < roles.targets.size(); ++column) {
    const std::int32_t target = roles.targets[column];
    if (target > Roles::kLabel || target <= Roles::kMargin) continue;
    columns[static_cast<std::size_t>(Roles::kLabel - target)] =
        roles.names.empty() ? fmt::format("at index {}", column) : quote(roles.names[column]);
  }
  return fmt::format("{}the label{} {}", roles.names.empty() ? "no header; " : "",
                     columns.size() == 1 ? " is" : "s are", fmt::join(columns, ", "));
}

std::string describe_rows(std::uint64_t rows, std::uint64_t missing_cells, const Roles& roles,
                          const Schema& schema) {
  std::string text =
      fmt::format("{} and {}", count_of(rows, "row"), count_of(schema.features, "feature"));
  if (roles.libsvm) {
    text += " in libsvm format";
    return roles.form.labels > 1 ? fmt::format("{}; {} labels", text, roles.form.labels) : text;
  }
  std::vector<std::string> categorical;
  for (std::size_t i = 0; i < schema.info.size(); ++i) {
    if (schema.categorical(i)) categorical.push_back(schema.name_of(i));
  }
  text += fmt::format(" ({} numeric, {} categorical{}{}), with {}; {}",
                      schema.features - categorical.size(), categorical.size(),
                      categorical.empty() ? "" : ": ", quote_list(categorical),
                      count_of(missing_cells, "missing cell"), describe_labels(roles));
  if (!schema.classes.empty()) text += fmt::format(" ({})", quote_list(schema.classes));
  if (std::ranges::count(roles.names, "") > 0) text += "; columns with no name are left out";
  return text;
}

// The guesses that the user might not expect.
std::string describe_guesses(const Dialect& dialect) {
  std::string text;
  if (dialect.spelling.point == ',') text += "; decimal commas";
  if (dialect.layout.row_names) text += "; each row's first field is taken as its name";
  if (dialect.layout.skipped_lines > 0)
    text += fmt::format("; {} above the table left out",
                        count_of(dialect.layout.skipped_lines, "line"));
  return text;
}

// This warning and the next two are empty if there is no cause.
Phrase warn_of_identifiers(std::span<const std::uint32_t> features, const Schema& schema) {
  if (features.empty()) return "";
  std::vector<std::string> names;
  for (const std::uint32_t feature : features) names.push_back(schema.name_of(feature));
  return phrase("{}\n  next: leave such a column out with {}, or keep it with {}",
                describe_identifiers(names), Option{"ignore"}, Option{"categorical"});
}

Phrase warn_of_doubtful_header(const Dialect& dialect) {
  const std::vector<std::string>& header = dialect.layout.header;
  const auto is_number = [&](const std::string& name) {
    return to_number(name, dialect.spelling.point).has_value();
  };
  if (!dialect.layout.header_is_guess || std::ranges::none_of(header, is_number)) return "";
  return phrase(
      "warning: the first line of {} has numbers, but is taken as a header: {}\n  next: add "
      "{} if it is one, or {} if it is a row",
      dialect.path, quote_list(header), Option{"header", "yes"}, Option{"header", "no"});
}

std::string warn_of_partitions(std::span<const DataFile> files, const Roles& roles) {
  std::map<std::string, std::string> first_seen;
  for (const DataFile& file : files) {
    for (const std::string folder : std::filesystem::path(file->name()).parent_path()) {
      const std::string key = folder.substr(0, folder.find('='));
      if (key == folder || first_seen.emplace(key, folder).first->second == folder) continue;
      if (std::ranges::count(roles.names, key) > 0) continue;
      return fmt::format(
          "warning: folders such as {} are not read as a column\n  next: to learn from {}, write "
          "it into the files",
          quote(folder), quote(key));
    }
  }
  return "";
}

}  // namespace

std::string Loader::summary() const {
  const ShardSummary total = total_of(division_.summaries.value(), 0);
  const std::optional<Dialect>& dialect = reader_.files(0).dialect;
  return describe_rows(total.rows, total.missing, agreed_.value().roles, agreed_.value().schema) +
         (dialect ? describe_guesses(*dialect) : "");
}

std::string Loader::warning() const {
  const FileSchema& agreed = agreed_.value();
  std::vector<Phrase> warnings = {warn_of_identifiers(agreed.identifiers, agreed.schema)};
  for (std::size_t set = 0; set < request_.sets.size(); ++set) {
    const ShardSummary total = total_of(division_.summaries.value(), set);
    warnings.push_back(warn_of_stray_quotes(total.swallowing_rows, request_.sets[set].path));
    warnings.emplace_back(total.unknown.warning(agreed.schema, request_.sets[set].path));
  }
  const FileSet& training = reader_.files(0);
  if (training.dialect) warnings.push_back(warn_of_doubtful_header(*training.dialect));
  if (!agreed.is_typed) warnings.emplace_back(warn_of_partitions(training.files, agreed.roles));
  Phrase all;
  for (const Phrase& warning : warnings) {
    if (!warning.empty()) all += phrase("{}{}", all.empty() ? "" : "\n", warning);
  }
  return request_.terms(all);
}

}  // namespace treering
