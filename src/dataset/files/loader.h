#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/threads.h"
#include "collective/agree.h"
#include "dataset/categories/unknown_categories.h"
#include "dataset/dataset.h"
#include "dataset/files/shard.h"
#include "formats/options.h"

namespace treering {

struct NamedPath {
  std::string name;
  std::string path;
};

struct LoadRequest {
  std::vector<NamedPath> sets;  // the training set first
  DataOptions options;
  LabelRule label;
  bool split = true;            // if not, each worker's paths are its own shard
  std::optional<Schema> known;  // of the model that training goes on from
  bool may_be_empty = false;
  Terms terms = neutral_terms;  // words the options that warnings mention
  // Is told, on any thread, what fraction of its share of a set the worker has read.
  std::function<void(const std::string& set, double fraction)> on_progress;
};

// Reads this worker's share of the files, and agrees with the others on what the columns mean.
class Loader {
 public:
  Loader(LoadRequest request, ThreadPool& pool) : request_(std::move(request)), pool_(pool) {}

  // Collective. Call it again in each generation: it passes on to newcomers what was agreed, and
  // reads only what `regroup` has asked for. Files are shared out in proportion to
  // `strength`.
  void load(Group& group, std::size_t strength = 1);

  // Collective, before `load` in each generation. Returns whether the rows taken so far are no
  // longer this worker's share, because the group has other tasks. If so, new ones are sure to
  // follow.
  bool regroup(Group& group);

  // After `load`: all that `load_alone` needs. It is the same on every rank.
  Bytes record() const;

  // Instead of `regroup` and `load`, where the others did those long ago. Refuses other rows than
  // this rank had then.
  void load_alone(const Bytes& record, std::size_t rank);

  // After `load`: the rows, if it has read new ones.
  std::optional<TrainingData> take() { return std::exchange(data_, std::nullopt); }

  // For each set, over all workers.
  const std::vector<std::uint64_t>& fingerprints() const { return fingerprints_.value(); }

  // The names of the features in the order of the training files, which may not be the model's.
  std::vector<std::string> column_names() const { return agreement_.value().roles.feature_names(); }

  // The training set's features whose points may separate thousands.
  std::vector<std::uint32_t> doubtful_features() const {
    return treering::doubtful_features(sets_[0].source, agreement_.value().roles);
  }

  // Of the training set.
  std::vector<std::uint64_t> rows_by_rank() const;

  // The ids of this worker's first and last query in the training set, if it has any.
  const std::vector<std::string>& outer_queries() const { return outer_queries_; }

  // A sample from all workers' training rows, for LargeNumbers.
  std::vector<LargeNumber> large_numbers() const;

  // For the user: what was understood.
  std::string summary() const;

  // For the user: what is likely a mistake. Empty if nothing is.
  std::string warning() const;

  // The same for numbers that float32 merges. Those of a Table are reported when it is trained on.
  std::string warning_of_large_numbers() const;

 private:
  // What one worker read of one set. A replacement must read the same.
  struct Share {
    std::uint64_t rows = 0;
    std::uint64_t checksum = 0;
    std::uint64_t missing = 0;  // cells
    std::uint64_t swallowing_rows = 0;
    std::vector<LargeNumber> large_numbers;
    UnknownCategories unknown;
    auto fields() {
      return std::tie(rows, checksum, missing, swallowing_rows, large_numbers, unknown);
    }
  };

  struct Agreement {
    Roles roles;
    Schema schema;
    std::vector<std::uint32_t> identifiers;  // features that look like them
    auto fields() { return std::tie(roles, schema, identifiers); }
  };

  using Shares = std::vector<std::vector<Share>>;  // by rank and set

  // How the rows are shared among one set of tasks.
  struct Division {
    std::vector<std::uint32_t> tasks;
    std::optional<std::vector<std::size_t>> strengths;  // by rank
    std::optional<Shares> shares;
    std::vector<std::uint64_t> own_fingerprints;  // by set; empty until the rows are assembled
  };

  struct Set {
    FileSet source;
    std::optional<Shard> shard;
    ParsedChunks chunks;
  };

  struct Record {
    std::vector<std::uint64_t> sources;  // their fingerprints
    Agreement agreement;
    std::vector<std::size_t> strengths;
    Shares shares;
    auto fields() { return std::tie(sources, agreement, strengths, shares); }
  };

  void open_sources();
  void require_same_files(Group& group) const;
  Agreement agree(Group& group);
  Dialect agree_on_dialect(Group& group) const;
  void agree_on_signs(Group& group, Roles& roles);
  Schema agree_on_sparse(Group& group, const Roles& roles);

  Portion portion() const;
  std::optional<LabelRule> label_rule_for(const Roles& roles) const;
  ParseRules rules_for(const Roles& roles, const Schema& schema) const;
  void read(std::size_t set, const Roles& roles, const ParseRules& rules);
  std::vector<Share> read_all(const Roles& roles, const Schema& schema);
  void divide_anew(std::vector<std::uint32_t> tasks);
  void forget_rows();
  Shares read_shares(Group& group, const Roles& roles, const Schema& schema);
  static UnknownCategories unknown_in(const Shares& shares, std::size_t set);
  void check_queries(Group& group) const;
  void assemble(const std::string& worker, const Agreement& agreement, const Shares& agreed);
  void require_same_rows(Group& group);

  LoadRequest request_;
  ThreadPool& pool_;
  std::size_t rank_ = 0;
  std::vector<Set> sets_;
  std::optional<Agreement> agreement_;
  std::optional<std::vector<std::uint64_t>> fingerprints_;  // by set
  Division division_;
  std::optional<TrainingData> data_;
  std::vector<std::string> outer_queries_;
  std::optional<SharedLargeNumbers> large_numbers_{std::in_place};  // of the training set
};

}  // namespace treering
