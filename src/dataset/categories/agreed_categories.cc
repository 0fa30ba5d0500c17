#include "dataset/categories/agreed_categories.h"

#include <algorithm>
#include <atomic>

#include "base/text.h"
#include "collective/agree.h"
#include "dataset/categories/categories.h"
#include "dataset/categories/table_categories.h"
#include "dataset/value_scan.h"

namespace treering {
namespace {

using Names = std::vector<std::string>;

// What one worker's rows say about the categories of a feature. Each list stops at one more than
// the limit, which is enough to see that it is too long.
struct Offer {
  CategoryType type = CategoryType::kValues;
  bool one_list = false;
  Names declared;
  Names used;

  bool empty() const { return declared.empty() && used.empty(); }

  auto fields() { return std::tie(type, one_list, declared, used); }
};

// Returns false, and marks nothing, if a value is not one of its column's codes.
bool mark_on_device(const Piece& piece, std::span<const std::size_t> limits,
                    std::vector<std::vector<std::atomic<bool>>>& seen) {
  const DeviceRows& rows = *piece.on_device();
  const auto summaries = rows.summarise({0, std::min(limits.size(), piece.rows.width)});
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    if (limits[i] > 0 && !summaries[i].all_codes(limits[i])) return false;
  }
  const std::vector<std::vector<bool>> found = rows.find_codes(limits);
  for (std::size_t i = 0; i < limits.size(); ++i) {
    for (std::size_t code = 0; code < limits[i]; ++code) {
      if (found[i][code]) seen[i][code] = true;
    }
  }
  return true;
}

// For each column with a limit above 0, which of the codes below that limit occur.
std::vector<std::vector<std::atomic<bool>>> find_codes(const Table& table,
                                                       std::span<const std::size_t> limits,
                                                       ThreadPool& pool) {
  std::vector<std::vector<std::atomic<bool>>> seen(limits.begin(), limits.end());
  Range features{limits.size(), 0};
  for (std::size_t i = 0; i < limits.size(); ++i) {
    if (limits[i] > 0) features = {std::min(features.begin, i), i + 1};
  }
  if (features.end == 0) return seen;
  const auto on_device = [&](const Piece& piece) { return mark_on_device(piece, limits, seen); };
  scan_values(table.values(), pool, on_device, [&](Range rows) {
    table.values().for_each_value(rows, features, [&](std::size_t row, std::size_t i, float code) {
      if (limits[i] == 0) return;
      if (!is_code(code, limits[i])) {
        refuse("row {} has {} in {}, whose categories have the codes 0 to {}", row, code,
               column_name(table.schema, i), limits[i] - 1);
      }
      std::atomic<bool>& flag = seen[i][static_cast<std::size_t>(code)];
      if (!flag.load(std::memory_order_relaxed)) flag.store(true, std::memory_order_relaxed);
    });
  });
  return seen;
}

// `seen` says which of the column's codes occur.
Offer offer_of(const Table& table, std::size_t source, std::span<const std::atomic<bool>> seen) {
  const CategorySource& from = table.category_source(source);
  Offer offer{from.type, from.one_list};
  for (std::size_t code = 0; code < seen.size(); ++code) {
    const std::string& name = table.schema.info[source].categories.names[code];
    if (from.declares(code) && offer.declared.size() <= kMaxBins) offer.declared.push_back(name);
    if (seen[code] && offer.used.size() <= kMaxBins) offer.used.push_back(name);
  }
  return offer;
}

// One for each feature in `schema.info`.
std::vector<Offer> own_offers(const Table& table, const Schema& schema, const Schema* known,
                              const ColumnOrder& order, ThreadPool& pool) {
  const Schema& own = table.schema;
  std::vector<Offer> offers(schema.info.size());
  if (table.rows() == 0) return offers;
  std::vector<std::size_t> limits(offers.size());
  for (std::size_t i = 0; i < offers.size(); ++i) {
    const std::size_t source = order[i];
    if (source >= limits.size()) limits.resize(source + 1);
    if (!schema.categorical(i)) continue;
    if (kind_of(own, source) == ColumnKind::kNames) {
      limits[source] = own.info[source].categories.names.size();
    } else if (known != nullptr && kind_of(*known, i) == ColumnKind::kNames) {
      if (declared_numeric(own, source) && has_values(table, source)) {
        refuse("{} has numbers, but in the model it has categories; make it categorical",
               column_name(own, source));
      }
      limits[source] = known->info[i].categories.names.size();
    }
  }
  const auto seen = find_codes(table, limits, pool);
  for (std::size_t i = 0; i < offers.size(); ++i) {
    const std::size_t source = order[i];
    if (kind_of(own, source) != ColumnKind::kNames) continue;
    const bool nameless = known != nullptr && kind_of(*known, i) == ColumnKind::kCodes;
    if (nameless && map_to_codes(table, source)) continue;
    offers[i] = offer_of(table, source, seen[source]);
  }
  return offers;
}

// The offer of all workers together. `one_list` holds if they all declare the same one.
Offer join_offers(std::span<const std::vector<Offer>> all, std::size_t feature) {
  Offer joined{.one_list = true};
  for (const auto& of_rank : all) {
    if (!of_rank[feature].empty()) joined.type = std::max(joined.type, of_rank[feature].type);
  }
  std::optional<Categories> first_list;
  for (const auto& of_rank : all) {
    const Offer& offer = of_rank[feature];
    if (offer.empty()) continue;
    const Categories list = list_categories(offer.declared, joined.type);
    if (!first_list) first_list = list;
    joined.one_list = joined.one_list && offer.one_list && list == first_list;
    joined.declared.insert(joined.declared.end(), offer.declared.begin(), offer.declared.end());
    joined.used.insert(joined.used.end(), offer.used.begin(), offer.used.end());
  }
  return joined;
}

// Where the declared categories are too many for a model, it keeps only those that occur.
Categories extended(const Categories& known, Offer offer) {
  Categories categories = known;
  Names& all = offer.declared;
  all.insert(all.end(), offer.used.begin(), offer.used.end());
  append_categories(categories, all, offer.type, offer.one_list);
  if (categories.names.size() <= kMaxBins) return categories;
  categories = known;
  append_categories(categories, offer.used, offer.type);
  return categories;
}

// Refuses a column of another type, which would otherwise only add categories to the model's.
void check_type(const Offer& offer, const Schema& known, std::size_t feature) {
  const CategoryIndex index(known.info[feature].categories);
  UnknownCategories unknown;
  for (const Names* names : {&offer.declared, &offer.used}) {
    for (const std::string& name : *names) {
      if (!std::isnan(index.code_of(name, offer.type))) {
        unknown.add_match(feature);
      } else if (!offer.used.empty()) {
        unknown.add(feature, name, index.mismatch(name, offer.type), std::nullopt);
      }
    }
  }
  unknown.check_types(known, "the training data");
}

}  // namespace

void agree_on_categories(Group& group, const Table& table, Schema& schema, const Schema* known,
                         const ColumnOrder& order, ThreadPool& pool) {
  std::vector<Offer> own;
  check_together(group, [&] { own = own_offers(table, schema, known, order, pool); });
  const std::vector<std::vector<Offer>> all = group.allgather_values(own);
  for (std::size_t i = 0; i < own.size(); ++i) {
    Offer offer = join_offers(all, i);
    if (offer.empty()) continue;
    Categories& categories = schema.info[i].categories;
    if (known != nullptr && categories.names.empty()) {
      // Such a model was trained on the codes of some frame, and takes this one's as they are.
      if (offer.used.empty()) continue;
      if (!offer.one_list) {
        refuse(
            "the model has no names for the categories in {}, so their order counts, and workers "
            "or batches differ in it or declare none\n  next: give all of them the list of "
            "categories that the model was trained on",
            column_name(schema, i));
      }
      categories = list_categories(std::move(offer.declared), offer.type);
    } else {
      if (known != nullptr) check_type(offer, *known, i);
      categories = extended(categories, std::move(offer));
    }
    if (categories.names.size() > kMaxBins) {
      refuse("{} has more than {}, like an identifier; leave it out", column_name(schema, i),
             count_of(kMaxBins, "different value"));
    }
  }
}

}  // namespace treering
