#pragma once

// Divides files among the workers of a job, and does so again when the workers change. What
// the workers agreed outlives each generation, and a newcomer is handed it.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collective/job_facts.h"
#include "collective/seat.h"
#include "dataset/files/file_schema.h"
#include "dataset/files/job_files.h"
#include "dataset/files/shard_reader.h"
#include "dataset/row_order.h"

namespace treering {

class Loader {
 public:
  // `facts` keeps the list of files and the rows' fingerprints beyond the loss of all workers.
  Loader(LoadRequest request, ThreadPool& pool, JobFacts facts = {})
      : request_(std::move(request)),
        pool_(pool),
        facts_(std::move(facts)),
        reader_(request_, pool) {}
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  void set_memory(MemoryBudget memory) { request_.memory = std::move(memory); }

  // Collective, and called before `load` in each generation. Returns true if the group has other
  // tasks, so that the rows taken so far are no longer this worker's shard.
  bool regroup(Group& group);

  // Collective. Reads this worker's shard, unless it has done so for these tasks. The size of each
  // worker's shard is in proportion to its `strength`.
  void load(Group& group, std::size_t strength = 1);

  // After `load`. Returns all that `load_alone` needs, which is the same on every rank.
  Bytes record() const;

  // Reads the shard of `seat` with no collective calls, for a job that ran `load` earlier, with any
  // number of workers. Refuses files that have changed since.
  void load_alone(const Bytes& record, Seat seat);

  // Like `load_alone`, but reads a stretch of the rows of a job that has only one set.
  void load_stretch(const Bytes& record, Stretch stretch);

  // After `load`, and with no collective calls. Reads any of the job's rows again, and only the
  // chunks that hold them. The stretch must be made of whole queries.
  Dataset read_again(std::size_t set, Stretch stretch);

  // After any of the three. Returns the rows, if new ones were read.
  std::optional<TrainingData> take() { return std::exchange(data_, std::nullopt); }

  // For each set, over all workers.
  const std::vector<std::uint64_t>& fingerprints() const { return fingerprints_.value(); }

  // The features' names in the order of the training files, which may not be the model's.
  std::vector<std::string> column_names() const { return agreed_.value().roles.feature_names(); }

  const FileSchema& file_schema() const { return agreed_.value(); }

  // The training set's features in which a point may be a thousands separator.
  std::vector<std::uint32_t> doubtful_features() const {
    return treering::doubtful_features(reader_.files(0), agreed_.value().roles);
  }

  // The ids of this worker's first and last query in the training set, if it has any.
  const std::vector<std::string>& outer_queries() const { return outer_queries_; }

  // A sample from all workers' training rows, for LargeNumbers.
  std::vector<LargeNumber> large_numbers() const;

  // Tells the user how the training set was understood.
  std::string summary() const;

  // Tells the user what is likely a mistake, or is empty.
  std::string warning() const;

  // The same for numbers that float32 merges. A Table's are reported when it is trained on.
  std::string warning_of_large_numbers() const;

 private:
  using Summaries = std::vector<std::vector<ShardSummary>>;  // by rank and set

  // How the rows are divided among one set of tasks.
  struct Division {
    std::vector<std::uint32_t> tasks;
    std::optional<std::vector<std::size_t>> strengths;  // by rank
    std::optional<Summaries> summaries;
    std::vector<std::uint64_t> own_fingerprints;  // by set; empty until the rows are assembled
  };

  struct Record {
    std::vector<std::uint64_t> file_fingerprints;  // by set
    FileSchema agreed;
    Summaries summaries;
    JobFiles files;
    auto fields() { return std::tie(file_fingerprints, agreed, summaries, files); }
  };

  static ShardSummary total_of(std::span<const std::vector<ShardSummary>> ranks, std::size_t set);
  void open_files(Group& group);
  void require_same_files(Group& group) const;
  void divide_anew(std::vector<std::uint32_t> tasks);
  Summaries read_shards(Group& group);
  void check_queries(Group& group) const;
  void require_predecessors_rows(const std::string& worker, std::size_t rank);
  void assemble(std::size_t ranks_before);
  void require_same_rows(Group& group);

  LoadRequest request_;
  ThreadPool& pool_;
  JobFacts facts_;
  ShardReader reader_;
  std::optional<JobFiles> files_;
  std::optional<FileSchema> agreed_;
  std::optional<std::vector<std::uint64_t>> fingerprints_;
  Division division_;
  std::optional<TrainingData> data_;
  std::vector<std::string> outer_queries_;
};

}  // namespace treering
