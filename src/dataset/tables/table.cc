#include "dataset/tables/table.h"

#include <unordered_map>

#include "base/hash.h"
#include "base/text.h"
#include "dataset/categories/categories.h"
#include "dataset/categories/table_categories.h"
#include "dataset/device_rows.h"
#include "dataset/fingerprint.h"
#include "dataset/marked_values.h"
#include "dataset/spill.h"
#include "dataset/tables/table_columns.h"

namespace treering {
namespace {

constexpr std::string_view kEarlierBatch = "an earlier batch";

// Adds a batch's categories by exact name, in any order. The schema agreement orders them later.
void add_names(Categories& categories, CategorySource& source, const Categories& more,
               const CategorySource& its_source) {
  constexpr std::size_t kExactCodes = 1U << 24;
  if (categories.names.empty()) {
    categories = more;
    source = its_source;
    return;
  }
  source.type = std::max(source.type, its_source.type);
  source.one_list = source.one_list && its_source.one_list &&
                    (more == categories || list_categories(more.names, source.type) ==
                                               list_categories(categories.names, source.type));
  if (source.one_list) return;
  std::unordered_map<std::string, std::size_t> codes;
  for (std::size_t i = 0; i < categories.names.size(); ++i) codes.emplace(categories.names[i], i);
  for (std::size_t i = 0; i < more.names.size(); ++i) {
    const auto [place, is_new] = codes.emplace(more.names[i], categories.names.size());
    if (is_new) categories.names.push_back(more.names[i]);
    source.declared.resize(categories.names.size());
    if (its_source.declares(i)) source.declared[place->second] = true;
  }
  if (categories.names.size() > kExactCodes) {
    refuse("a column has more than {}; leave it out", count_of(kExactCodes, "different value"));
  }
}

// Gives the columns of `table` the categories of `batch` too.
void widen(Table& table, const Table& batch) {
  Schema& schema = table.schema;
  if (table.sparse() && batch.sparse() && schema.names.empty()) {
    schema.features = std::max(schema.features, batch.schema.features);
  }
  const ColumnOrder order = match_columns(batch, schema, kEarlierBatch);
  if (!schema.has_categories() && !batch.schema.has_categories()) return;
  schema.info.resize(schema.features);
  table.category_sources.resize(schema.features);
  for (std::size_t feature = 0; feature < schema.features; ++feature) {
    const std::size_t source = order[feature];
    const ColumnKind before = kind_of(schema, feature);
    const ColumnKind now = kind_of(batch.schema, source);
    // A column with no values has whatever type its library guessed.
    if (now != before && (now < before ? has_values(batch, source) : has_values(table, feature))) {
      refuse("{} has {}, but in {} it has {}; give it one type in all batches",
             column_name(schema, feature), describe(now), kEarlierBatch, describe(before));
    }
    if (now == ColumnKind::kNumbers) continue;
    schema.info[feature].categorical = true;
    const CategorySource& from = batch.category_source(source);
    // A dictionary that is only an encoding adds no categories if no row uses it.
    if (now == ColumnKind::kCodes || (from.declared.empty() && !has_values(batch, source)))
      continue;
    add_names(schema.info[feature].categories, table.category_sources[feature],
              batch.schema.info[source].categories, from);
  }
}

}  // namespace

void Table::add(const Rows& rows, std::shared_ptr<const void> storage) {
  add({.rows = rows, .storage = std::move(storage)});
}

void Table::add(Piece piece) {
  if (piece.rows.count == 0) return;
  check_row_count(rows() + piece.rows.count);
  piece.first_row = rows();
  values_.add(std::move(piece));
}

void Table::set_values(std::vector<Piece> pieces) {
  values_ = {};
  for (Piece& piece : pieces) add(std::move(piece));
}

const CategorySource& Table::category_source(std::size_t feature) const {
  static const CategorySource undeclared;
  return feature < category_sources.size() ? category_sources[feature] : undeclared;
}

void Table::set_categories(std::size_t feature, std::vector<std::string> names,
                           CategorySource source) {
  schema.info.at(feature).categories = {std::move(names)};
  if (feature >= category_sources.size()) category_sources.resize(schema.info.size());
  category_sources[feature] = std::move(source);
}

void Table::append_values(const Table& batch, Spill* spill) {
  if (rows() == 0 && (batch.rows() > 0 || schema.features == 0)) {
    schema = batch.schema;
    for (FeatureInfo& info : schema.info) info.categories = {};
  }
  if (batch.rows() == 0) return;
  schema.reading.times = joined_times(*this, batch);
  widen(*this, batch);
  const auto recoding = std::make_shared<Recoding>(plan_recoding(batch, schema, kEarlierBatch));
  Dataset to_spill;
  for (const Piece& source : batch.values_.pieces()) {
    if (spill == nullptr) {
      add(recoded_piece(source, recoding));
    } else if (source.on_device() != nullptr && !spill->takes_gpu_rows()) {
      add(source.on_device()->recode(*recoding));
    } else {
      to_spill.add(recoded_piece(source, recoding));
    }
  }
  if (spill == nullptr) return;
  for (Piece& piece : spill->keep(to_spill, schema.features)) add(std::move(piece));
}

Table Table::take_values(std::vector<std::uint32_t> chosen) const {
  for (const std::uint32_t row : chosen) {
    if (row >= rows()) refuse("there is no row {} among {}", row, count_of(rows(), "row"));
  }
  Table taken;
  taken.schema = schema;
  taken.open_ended = open_ended;
  taken.large_numbers = large_numbers;
  taken.from_text_file = from_text_file;
  taken.path = path;
  taken.category_sources = category_sources;
  taken.add(chosen_piece(values_, schema.features, std::move(chosen)));
  return taken;
}

Dataset Table::values_for(const Schema& model, Naming naming, UnknownCategories* unknown) const {
  Dataset data;
  if (rows() == 0) return data;
  if (base_margins.size() % rows() != 0) {
    refuse("base_margin has {} for {}", count_of(base_margins.size(), "value"),
           count_of(rows(), "row"));
  }
  require_same_times(*this, model, naming);
  data.base_margins = base_margins;
  const auto recoding =
      std::make_shared<Recoding>(plan_recoding(*this, model, "the model", naming));
  if (unknown != nullptr) find_unknown_categories(*this, model, *recoding, *unknown);
  auto next = places.begin();
  Stretch left = places.empty() ? Stretch{0, rows()} : Stretch{};
  for (const Piece& source : values_.pieces()) {
    while (left.rows == 0 && next != places.end()) left = *next++;
    if (source.rows.count > left.rows) fail("the places of the rows do not fit their pieces");
    Piece piece = without_markers(recoded_piece(source, recoding), model, schema.reading);
    piece.first_row = left.first_row;
    left = {left.first_row + source.rows.count, left.rows - source.rows.count};
    data.add(std::move(piece));
  }
  return data;
}

std::uint64_t checksum_of_values(const Table& table) {
  Schema sorted = table.schema;
  for (std::size_t i = 0; i < sorted.info.size(); ++i) {
    if (!table.category_source(i).one_list) std::ranges::sort(sorted.info[i].categories.names);
  }
  ThreadPool pool(1);
  return checksum(encode(sorted), fingerprint(table.values_for(sorted), pool));
}

void take_shard(Table& table, Seat seat) {
  if (!table.origin || table.origin->seat == seat) return;
  Table shard = table.origin->read(seat);
  shard.origin = std::make_shared<TableOrigin>(TableOrigin{seat, table.origin->read});
  copy_column_settings(table, shard);
  table = std::move(shard);
}

void copy_column_settings(const Table& table, Table& other_rows) {
  other_rows.schema.names = table.schema.names;
  other_rows.schema.info.resize(table.schema.info.size());
  for (std::size_t i = 0; i < table.schema.info.size(); ++i)
    other_rows.schema.info[i].categorical = table.schema.info[i].categorical;
}

}  // namespace treering
