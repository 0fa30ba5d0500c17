#include "formats/binding.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "formats/column_names.h"
#include "formats/sniff/sniff.h"

namespace treering {

std::vector<std::int32_t> match_by_name(const std::string& path, std::vector<std::string> header,
                                        const Roles& roles, Match match) {
  respell_as(header, roles.names);
  const std::set<std::string_view> known(roles.names.begin(), roles.names.end());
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
    if (found == wanted.end() && match == Match::kSameColumns && !name.empty() &&
        !known.contains(name)) {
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

Binding bind_file(const TextFile& file, const FileSet& source, const Roles& roles, Match match) {
  const Dialect& dialect = source.dialect.value();
  if (dialect.libsvm != roles.libsvm) {
    refuse("{} is {}, but the training data is not; write both in one format", file.name(),
           dialect.libsvm ? "libsvm" : "a table");
  }
  const Layout layout = layout_of(file, dialect, source.options);
  Binding binding{dialect.syntax, dialect.spelling,  roles.names,       roles.targets,
                  roles.form,     layout.data_start, layout.header_line};
  binding.trailing_separators = layout.trailing_separators;
  binding.quoting_is_guess = !source.options.quoting;
  if (!layout.header.empty() && !roles.names.empty()) {
    binding.names = layout.header;
    binding.targets = match_by_name(file.name(), layout.header, roles, match);
  } else if (!layout.header.empty() && match == Match::kSameColumns) {
    refuse("{} has a header, but the first worker's file has none", file.name());
  }
  std::size_t needed = binding.targets.size();
  while (needed > 0 && needed <= binding.names.size() && binding.names[needed - 1].empty() &&
         binding.targets[needed - 1] == Roles::kSkip) {
    --needed;
  }
  binding.needed_columns = needed;
  if (source.options.keep.empty()) return binding;
  Dialect own = dialect;
  own.path = file.name();
  if (!layout.header.empty()) own.layout = layout;
  for (const std::string& name : source.options.keep)
    binding.kept.push_back(find_column(own, {"keep"}, name));
  return binding;
}

std::vector<std::uint32_t> doubtful_features(const FileSet& source, const Roles& roles) {
  std::vector<std::uint32_t> features;
  if (source.doubtful_columns.empty()) return features;
  const auto first = std::ranges::find(source.files, source.dialect.value().path,
                                       [](const DataFile& file) { return file->name(); });
  const Binding binding = bind_file(**first, source, roles, Match::kNeededColumns);
  for (const std::size_t column : source.doubtful_columns) {
    if (column < binding.targets.size() && binding.targets[column] >= 0)
      features.push_back(static_cast<std::uint32_t>(binding.targets[column]));
  }
  std::ranges::sort(features);
  return features;
}

}  // namespace treering
