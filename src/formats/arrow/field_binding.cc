#include "formats/arrow/field_binding.h"

#include <algorithm>

#include "base/text.h"
#include "formats/arrow/header.h"
#include "formats/arrow/partitions.h"
#include "formats/column_names.h"
#include "formats/markers.h"

namespace treering {
namespace {

bool is_used(const BoundField& field) {
  return std::ranges::any_of(field.targets,
                             [](std::int32_t target) { return target != Roles::kSkip; });
}

// All of a file's fields and partitions, and the names of their columns.
struct AllFields {
  std::vector<BoundField> fields;
  std::vector<std::string> header;

  void add(BoundField field, std::size_t items) {
    field.targets.resize(std::max<std::size_t>(items, 1));
    if (items == 0) header.push_back(field.name);
    for (std::size_t item = 0; item < items; ++item)
      header.push_back(name_of_item(field.name, item));
    fields.push_back(std::move(field));
  }
};

std::size_t items_of(const std::string& name, const Layout& layout) {
  const auto found = std::ranges::find(layout.vectors, name, &Layout::Vector::name);
  return found == layout.vectors.end() ? 0 : found->width;
}

AllFields list_fields(const ColumnarFile& file, const FileSet& source, const Roles& roles) {
  const Layout& layout = source.dialect.value().layout;
  const PandasNotes notes = pandas_notes(file.schema());
  const auto is_categorical = [&](const std::string& name) {
    return std::ranges::count(notes.categorical, name) > 0;
  };
  AllFields all;
  for (std::size_t i = 0; i < file.fields(); ++i) {
    const std::string name = file.field(i).name;
    const ValueKind kind = kind_of(file.field(i));
    const bool has_items = kind == ValueKind::kVector || kind == ValueKind::kNull;
    all.add({.name = name, .kind = kind, .place = i, .is_categorical = is_categorical(name)},
            has_items ? items_of(name, layout) : 0);
    // pandas writes an index as a column only in those files where it is not a plain range.
    if (std::ranges::count(notes.index, name) > 0 && !find_name(roles.names, name))
      all.header.back().clear();
  }
  for (Partition& partition : partitions_of(file.file()->name())) {
    const auto kind = source.partitions.find(partition.key);
    if (kind == source.partitions.end() || std::ranges::count(all.header, partition.key) > 0)
      continue;
    all.add({.name = partition.key,
             .kind = partition.value ? kind->second : ValueKind::kNull,
             .constant = std::move(partition.value),
             .is_categorical = is_categorical(partition.key)},
            0);
  }
  return all;
}

std::vector<std::int32_t> targets_for(const std::string& path, const AllFields& all,
                                      const Roles& roles, Match match) {
  if (!roles.names.empty()) return match_by_name(path, all.header, roles, match);
  if (match == Match::kSameColumns || all.header.size() != roles.targets.size()) {
    refuse("{} has {} with names, but the training data has {} without; give both the same", path,
           count_of(all.header.size(), "column"), roles.targets.size());
  }
  return roles.targets;
}

void check_type(const ColumnarFile& file, const BoundField& field, const Layout& layout,
                bool is_kept) {
  const bool is_nested = field.kind == ValueKind::kVector || field.kind == ValueKind::kOther;
  const bool is_id = field.targets[0] == Roles::kQuery || !is_used(field);
  const bool fits = field.kind == ValueKind::kVector
                        ? !is_kept && items_of(field.name, layout) > 0
                        : !is_nested && (field.kind != ValueKind::kBytes || is_id);
  if (fits) return;
  const std::string_view values = field.kind == ValueKind::kVector && !is_kept
                                      ? "lists of which the first is empty, or all are null"
                                      : describe_values(file.field(field.place.value()));
  throw OptionError(
      phrase("the column {} of {} has {}, which cannot be {}\n  next: leave it out {}, or write "
             "what you need "
             "of it as plain columns",
             quote(field.name), file.file()->name(), values, is_kept ? "copied" : "learnt from",
             is_kept ? phrase("of {}", Option{"keep"}) : phrase("with {}", Option{"ignore"})));
}

// The field that `DataOptions::keep` names, by the header of the set's first file.
std::size_t find_kept(const ColumnarFile& file, const AllFields& all, const Dialect& dialect,
                      std::string name) {
  if (items_of(name, dialect.layout) == 0)
    name = dialect.layout.header[find_column(dialect, {"keep"}, name)];
  const auto found = std::ranges::find(all.fields, name, &BoundField::name);
  if (found == all.fields.end())
    refuse("{} has no column {} to copy", file.file()->name(), quote(name));
  return static_cast<std::size_t>(found - all.fields.begin());
}

}  // namespace

FieldBinding FieldBinding::queries_alone() const {
  const auto is_query = [](const BoundField& field) { return field.targets[0] == Roles::kQuery; };
  FieldBinding alone{.read = {read.front()}, .fields = {*std::ranges::find_if(fields, is_query)}};
  if (std::optional<std::size_t>& place = alone.fields[0].place)
    alone.read = {read[std::exchange(*place, 0)]};
  return alone;
}

FieldBinding bind_fields(const ColumnarFile& file, const FileSet& source, const Roles& roles,
                         Match match) {
  const Dialect& dialect = source.dialect.value();
  const std::string& path = file.file()->name();
  if (roles.libsvm)
    refuse("{} is a table, but the training data is not; write both in one format", path);
  if (file.fields() == 0) refuse("{} has no columns", path);
  AllFields all = list_fields(file, source, roles);
  const std::vector<std::int32_t> targets = targets_for(path, all, roles, match);
  auto next = targets.begin();
  for (BoundField& field : all.fields) {
    for (std::int32_t& target : field.targets) target = *next++;
  }
  std::vector<std::size_t> kept;
  kept.reserve(source.options.keep.size());
  for (const std::string& name : source.options.keep)
    kept.push_back(find_kept(file, all, dialect, name));

  FieldBinding binding{.kept = kept,
                       .form = roles.form,
                       .missing_words = source.options.missing_words,
                       .markers = markers_of(source.options, dialect.spelling)};
  for (std::size_t i = 0; i < all.fields.size(); ++i) {
    BoundField& field = all.fields[i];
    const bool is_kept = std::ranges::count(kept, i) > 0;
    if (!is_used(field) && !is_kept) continue;
    check_type(file, field, dialect.layout, is_kept);
    for (std::size_t k = 0; k < kept.size(); ++k) {
      if (kept[k] == i) binding.kept[k] = binding.fields.size();
    }
    if (field.place)
      binding.read.push_back(static_cast<int>(std::exchange(*field.place, binding.read.size())));
    binding.fields.push_back(std::move(field));
  }
  if (binding.read.empty()) binding.read = {0};
  return binding;
}

}  // namespace treering
