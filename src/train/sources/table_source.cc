#include "train/sources/table_source.h"

#include "base/text.h"
#include "binning/bin_cache.h"
#include "collective/agree.h"
#include "dataset/categories/table_categories.h"
#include "dataset/fingerprint.h"
#include "dataset/tables/identifiers.h"
#include "dataset/tables/table.h"
#include "dataset/views.h"
#include "learn/objectives/labels.h"
#include "model/tree_walk.h"
#include "train/annotations.h"

namespace treering {
namespace {

class TableSource final : public Source {
 public:
  explicit TableSource(std::vector<NamedTable> sets)
      : sets_(std::move(sets)), annotations_(sets_.size()) {}

  std::vector<std::string> set_names() const override { return names_of(sets_); }
  bool is_in_memory() const override { return true; }
  std::optional<int> gpu() const override { return gpu_holding(training().values()); }

  std::vector<std::string> paths() const override {
    std::vector<std::string> paths;
    for (const NamedTable& set : sets_) {
      if (!set.table.path.empty()) paths.push_back(set.table.path);
    }
    return paths;
  }

  bool regroup(Group& group, ThreadPool& /*pool*/) override {
    const Seat seat{group.rank(), group.size()};
    return std::exchange(seat_, seat) != seat;
  }

  Loaded load(Group& group, const LoadContext& context) override {
    take_shards(group, sets_);
    const Model* const start = context.start;
    const Schema schema = agree_on_schema(
        group, training(), start != nullptr ? &start->schema : nullptr, context.pool);
    Loaded loaded;
    if (start != nullptr) loaded.columns = agree_on_column_order(group, schema);
    rule_ = label_rule(context.params);
    TrainingData rows = assemble(group, sets_, schema, rule_, context.pool);
    schema_ = schema;
    targets_ = rows.sets[0].targets;
    loaded.warnings = {check_validation_sets(group, context, schema), check_large_numbers(group)};
    if (start == nullptr)
      loaded.warnings.push_back({"identifiers", check_identifiers(group, training(), schema)});
    if (context.custom_metric || context.params.custom_objective)
      require_same_classes(group, sets_, schema);
    for (std::size_t set = 0; set < sets_.size(); ++set) {
      if (context.custom_metric && group.size() > 1)
        annotations_[set] = gather_annotations(group, sets_[set].table);
    }
    if (context.is_first) fingerprints_.reset();
    if (context.needs_fingerprints || group.size() > 1 || group.may_shrink())
      loaded.fingerprints = require_same_rows(group, rows, context.pool);
    loaded.rows = std::move(rows);
    return loaded;
  }

  bool can_read_again() const override {
    return std::ranges::all_of(
        sets_, [](const NamedTable& set) { return set.table.read_again != nullptr; });
  }

  Dataset read_again(std::size_t set, Stretch stretch, ThreadPool& pool) override {
    const auto& [name, own] = sets_[set];
    if (!own.read_again)
      refuse("the set {} must come from a path, as on the other workers", quote(name));
    Table table = own.read_again(stretch);
    copy_column_settings(own, table);
    Dataset rows = checked_set(table, schema_, rule_, set == 0, pool);
    if (rows.rows() != stretch.rows)
      refuse("the set {} has fewer rows than the job started with", quote(name));
    rows.labels.resize(rows.rows() * targets_);
    rows.shift_rows(stretch.first_row);
    return rows;
  }

  std::shared_ptr<KeptBins> kept_bins(const Schema& schema) const override {
    if (training().origin) return nullptr;  // they would outlive this shard
    return BinCache::bins_of(training(), schema);
  }

  const Table* table(std::size_t set) const override { return &sets_[set].table; }

  const Table* annotations(std::size_t set) const override {
    const std::optional<Table>& all_rows = annotations_[set];
    return all_rows ? &*all_rows : nullptr;
  }

 private:
  const Table& training() const { return sets_[0].table; }

  // Returns the training set's column names, unless they are in the schema's order.
  std::vector<std::string> agree_on_column_order(Group& group, const Schema& schema) {
    std::vector<std::string> columns = agree_on_column_names(group, training());
    if (columns == schema.names) columns.clear();
    // A validation set without names has the training set's columns.
    for (NamedTable& set : sets_) {
      Schema& own = set.table.schema;
      if (own.names.empty() && own.features == columns.size()) own.names = columns;
    }
    return columns;
  }

  Notice check_validation_sets(Group& group, const LoadContext& context,
                               const Schema& schema) const {
    const auto is_used = [&](std::size_t feature) {
      return context.start != nullptr ? splits_on(*context.start)(feature)
                                      : has_values(training(), feature);
    };
    const std::string text = check_categories(group, std::span(sets_).subspan(1), schema, is_used);
    return {"categories", group.rank() > 0 || context.params.silent ? "" : text};
  }

  // Two numbers that become one float32 may lie on different workers.
  Notice check_large_numbers(Group& group) const {
    LargeNumbers all;
    for (const auto& sample : group.allgather_values(training().large_numbers)) all.add(sample);
    return {"numbers", all.warning(training().schema)};
  }

  // Returns each set's fingerprint over all workers.
  std::vector<std::uint64_t> require_same_rows(Group& group, const TrainingData& rows,
                                               ThreadPool& pool) {
    std::vector<std::uint64_t> own;
    own.reserve(rows.sets.size());
    for (const Dataset& set : rows.sets) own.push_back(fingerprint(set, pool));
    const auto& first =
        recall_or_compute(group, fingerprints_, [&] { return group.allgather_values(own); });
    check_together(group, [&] {
      if (first.size() != group.size() || first[group.rank()] == own) return;
      refuse(
          "{} has other rows than it had before\n  next: have every start of the program make the "
          "same rows, and leave them unchanged during training",
          group.name(group.rank()));
    });
    group.allreduce(own, sum_of<std::uint64_t>());
    // With another number of workers, only the sums can be compared.
    for (std::size_t set = 0; set < own.size(); ++set) {
      std::uint64_t sum = 0;
      for (const auto& of_rank : first) sum += of_rank[set];
      if (sum == own[set]) continue;
      refuse(
          "the set {} has other rows than the job started with\n  next: leave the data unchanged "
          "while a job runs",
          quote(sets_[set].name));
    }
    return own;
  }

  std::vector<NamedTable> sets_;
  Seat seat_;
  Schema schema_;  // these three are as in the latest `load`
  LabelRule rule_;
  std::size_t targets_ = 1;
  std::vector<std::optional<Table>> annotations_;                        // by set
  std::optional<std::vector<std::vector<std::uint64_t>>> fingerprints_;  // by rank and set
};

}  // namespace

std::vector<std::string> names_of(std::span<const NamedTable> sets) {
  std::vector<std::string> names;
  names.reserve(sets.size());
  for (const NamedTable& set : sets) names.push_back(set.name);
  return names;
}

void take_shards(Group& group, std::span<NamedTable> sets) {
  if (!group.may_shrink()) return;
  check_together(group, [&] {
    for (auto& [name, table] : sets) {
      if (!table.origin) {
        refuse(
            "this program cannot go on with fewer workers, since no other worker could read a lost "
            "one's rows of the set {}\n  next: leave --min-workers out, or make each set as "
            "DMatrix(path), with the label and weight given as column names, without split=False, "
            "and do not slice or change it",
            quote(name));
      }
      take_shard(table, {group.rank(), group.size()});
    }
  });
}

std::shared_ptr<Source> table_source(std::vector<NamedTable> sets) {
  return std::make_shared<TableSource>(std::move(sets));
}

}  // namespace treering
