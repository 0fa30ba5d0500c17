#include "formats/arrow/header.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/phrase.h"
#include "base/text.h"
#include "formats/arrow/partitions.h"
#include "formats/arrow/vectors.h"
#include "formats/column_names.h"
#include "io/file_list.h"

namespace treering {
namespace {

// Each item becomes a dense column, even if the vectors are sparse.
constexpr std::size_t kLongestVector = 1U << 16;

std::optional<std::size_t> first_length(const ColumnarFile& file, const std::string& name) {
  constexpr std::size_t kRowsAtOnce = 256;
  const std::optional<std::size_t> field = file.find_field(name);
  if (!field || kind_of(file.field(*field)) != ValueKind::kVector) return std::nullopt;
  for (std::size_t group = 0; group < file.groups(); ++group) {
    ColumnarFile::Cursor cursor(file, {group, {static_cast<int>(*field)}, kRowsAtOnce});
    for (auto [row, end] = file.rows_of(group); row < end; row = cursor.position()) {
      for (const HeldColumn& batch : cursor.take({row, std::min(end, row + kRowsAtOnce)})) {
        const VectorColumn vectors(batch.column.field(0));
        for (std::size_t i = 0; i < batch.column.size(); ++i) {
          if (const auto length = vectors.length(i)) return length;
        }
      }
    }
  }
  return std::nullopt;
}

// The length of the first vector that is not null, or 0.
std::size_t width_of(const FileSet& set, const ColumnarFile& first, Container container,
                     const std::string& name) {
  std::optional<std::size_t> length = first_length(first, name);
  for (auto file = set.files.begin(); !length && file != set.files.end(); ++file) {
    if (*file != first.file() && (*file)->stored_size() > 0)
      length = first_length({*file, container}, name);
  }
  if (length.value_or(0) <= kLongestVector) return length.value_or(0);
  throw OptionError(phrase(
      "the column {} of {} has vectors of {}, and at most {} can be features\n  next: leave it out "
      "with {}, or write the rows as libsvm",
      quote(name), first.file()->name(), count_of(length.value_or(0), "number"), kLongestVector,
      Option{"ignore"}));
}

// Finding a vector's length takes a read, so that is done only if its items can be of use.
bool may_be_used(const std::string& name, const DataOptions& options,
                 std::span<const std::string> known) {
  if (find_name(options.ignore, name)) return false;
  return known.empty() || find_name(known, name_of_item(name, 0)) || options.label == name ||
         options.base_margin == name;
}

bool is_named(const std::string& name, const DataOptions& options) {
  return find_name(options.keep, name) || find_name(options.ignore, name) ||
         find_name(options.categorical, name) || options.label == name || options.weight == name ||
         options.group == name;
}

// Such a table keeps the files of deleted and rewritten rows, and only its log says which are
// current.
void refuse_delta_table(const std::string& pattern, const TextFile& first) {
  const std::string folder = pattern.ends_with('/') ? pattern : pattern + '/';
  if (!first.name().starts_with(folder)) return;
  try {
    if (list_files(folder + "_delta_log").empty()) return;
  } catch (const InputError&) {
    return;
  }
  refuse(
      "{} is a Delta table, whose files may include deleted and rewritten rows\n  next: export its "
      "current rows as "
      "Parquet; or, if rows were only ever added, give {}",
      pattern, quote(folder + '*'));
}

std::uint64_t checksum_of_footer(const TextFile& file) {
  constexpr std::uint64_t kBytes = 1U << 16;
  std::string end(std::min(kBytes, file.stored_size()), '\0');
  file.read_stored(file.stored_size() - end.size(), end);
  return checksum(std::as_bytes(std::span(end)));
}

}  // namespace

PandasNotes pandas_notes(const ArrowSchema& schema) {
  using Json = nlohmann::json;
  PandasNotes notes;
  const Json all = Json::parse(metadata_of(schema, "pandas").value_or("{}"), nullptr, false);
  const auto member = [](const Json& object, const char* key) -> const Json& {
    static const Json absent;
    return object.is_object() && object.contains(key) ? object[key] : absent;
  };
  for (const Json& name : member(all, "index_columns")) {
    if (name.is_string()) notes.index.push_back(name);
  }
  for (const Json& column : member(all, "columns")) {
    const Json& name = member(column, "field_name");
    if (name.is_string() && member(column, "pandas_type") == "categorical")
      notes.categorical.push_back(name);
  }
  return notes;
}

bool describe_columnar(FileSet& set, const std::string& pattern,
                       std::span<const std::string> known_columns) {
  const auto first = std::ranges::find_if(set.files, &TextFile::stored_size);
  if (first == set.files.end()) return false;
  std::optional<Container> container = container_of(**first);
  if (!container && set.options.format == Format::kParquet) container = Container::kParquet;
  if (!container && set.options.format == Format::kArrow) container = Container::kIpcFile;
  if (!container) return false;

  refuse_delta_table(pattern, **first);
  const ColumnarFile file(*first, *container);
  Dialect& dialect = set.dialect.emplace(Dialect{.path = (*first)->name(), .container = container});
  dialect.spelling.missing = set.options.missing_words;
  Layout& layout = dialect.layout;
  for (std::size_t i = 0; i < file.fields(); ++i) {
    const std::string name = file.field(i).name;
    const bool expands = kind_of(file.field(i)) == ValueKind::kVector &&
                         may_be_used(name, set.options, known_columns);
    const std::size_t width = expands ? width_of(set, file, *container, name) : 0;
    if (width == 0) {
      layout.header.push_back(name);
      continue;
    }
    layout.vectors.push_back({name, layout.header.size(), width});
    for (std::size_t item = 0; item < width; ++item)
      layout.header.push_back(name_of_item(name, item));
  }
  // A folder above the pattern's wildcards is a column only if the rows need it, or an option names
  // it.
  std::vector<std::string> keys = partition_keys(pattern, set.files);
  for (const Partition& partition : partitions_of(dialect.path)) {
    if (find_name(known_columns, partition.key) || is_named(partition.key, set.options))
      keys.push_back(partition.key);
  }
  for (const std::string& key : keys) {
    if (std::ranges::count(layout.header, key) == 0) layout.header.push_back(key);
    set.partitions.try_emplace(key, kind_of_partition(key, set.files));
  }
  if (layout.header.empty()) refuse("{} has no columns", dialect.path);
  layout.width = static_cast<std::uint32_t>(layout.header.size());
  layout.index_columns = pandas_notes(file.schema()).index;
  set.fingerprint = checksum_of_footer(**first);
  return true;
}

}  // namespace treering
