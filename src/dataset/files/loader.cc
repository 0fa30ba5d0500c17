#include "dataset/files/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "dataset/files/encoder.h"
#include "dataset/files/queries.h"
#include "dataset/fingerprint.h"
#include "dataset/row_moves.h"

namespace treering {
namespace {

[[noreturn]] void refuse_other_rows(const std::string& worker, const std::string& path) {
  refuse("{} read other rows from {} than the worker it replaces{}", worker, path, kLeaveUnchanged);
}

Portion portion_of(std::span<const std::size_t> strengths, std::size_t rank) {
  const auto sum = [](auto some) {
    return std::accumulate(some.begin(), some.end(), std::size_t{0});
  };
  return {{sum(strengths.first(rank)), sum(strengths.first(rank + 1))}, sum(strengths)};
}

std::vector<std::string> outer_ids(const ParsedChunks& chunks) {
  const std::vector<Query> queries = find_queries(chunks);
  if (queries.empty()) return {};
  return {queries.front().run->id, queries.back().run->id};
}

}  // namespace

// Adds up one set's counts over some ranks.
ShardSummary Loader::total_of(std::span<const std::vector<ShardSummary>> ranks, std::size_t set) {
  ShardSummary total;
  for (const auto& sets : ranks) {
    total.rows += sets[set].rows;
    total.missing += sets[set].missing;
    total.swallowing_rows += sets[set].swallowing_rows;
    total.unknown.add(sets[set].unknown);
  }
  return total;
}

bool Loader::regroup(Group& group) {
  // The files are checked first, so that a newcomer with the wrong ones costs nobody their rows.
  open_files(group);
  if (group.tasks() == division_.tasks) return false;
  divide_anew(group.tasks());
  return true;
}

void Loader::load(Group& group, std::size_t strength) {
  const std::size_t rank = group.rank();
  const auto& strengths = recall_or_compute(group, division_.strengths,
                                            [&] { return group.allgather_values(strength); });
  if (request_.split) reader_.set_portion(portion_of(strengths, rank));
  recall_or_compute(group, agreed_,
                    [&] { return agree_on_file_schema(group, reader_, request_, pool_); });
  recall_or_compute(group, division_.summaries, [&] { return read_shards(group); });
  check_together(group, [&] {
    if (!division_.own_fingerprints.empty()) return;
    require_predecessors_rows(group.name(rank), rank);
    assemble(rank);
    for (const Dataset& set : data_.value().sets)
      division_.own_fingerprints.push_back(fingerprint(set, pool_));
  });
  require_same_rows(group);
}

Bytes Loader::record() const {
  Record record{{}, agreed_.value(), division_.summaries.value(), files_.value()};
  for (std::size_t set = 0; set < request_.sets.size(); ++set)
    record.file_fingerprints.push_back(reader_.files(set).fingerprint);
  return encode(record);
}

void Loader::load_alone(const Bytes& record, Seat seat) {
  auto [file_fingerprints, agreed, summaries, files] = decode<Record>(record);
  const bool had_predecessor = seat.size == summaries.size();
  const std::string worker = fmt::format("rank {}", seat.rank);
  reader_.open(files.of_rank(seat.rank));
  for (std::size_t set = 0; set < request_.sets.size(); ++set) {
    const std::string& path = request_.sets[set].path;
    if (reader_.files(set).fingerprint == file_fingerprints.at(set)) continue;
    if (had_predecessor) refuse_other_rows(worker, path);
    refuse("{} has other rows than the job started with{}", path, kLeaveUnchanged);
  }
  divide_anew({});
  reader_.set_portion({{seat.rank, seat.rank + 1}, seat.size});
  division_.summaries = std::move(summaries);
  agreed_ = std::move(agreed);
  if (had_predecessor) {
    require_predecessors_rows(worker, seat.rank);
  } else {
    reader_.parse_all(agreed_->roles, agreed_->schema);
  }
  assemble(0);
}

void Loader::load_stretch(const Bytes& record, Stretch stretch) {
  auto [file_fingerprints, agreed, summaries, files] = decode<Record>(record);
  reader_.open(files.of_path(request_.sets[0].path));
  division_.summaries = std::move(summaries);
  agreed_ = std::move(agreed);
  data_ = {agreed_->schema, {read_again(0, stretch)}};
}

Dataset Loader::read_again(std::size_t set, Stretch stretch) {
  std::vector<ChunkSummary> wanted;
  std::uint64_t first_row = 0;
  std::uint64_t row = 0;
  for (const auto& sets : division_.summaries.value()) {
    for (const ChunkSummary& chunk : sets[set].chunks) {
      if (row + chunk.rows <= stretch.first_row) {
        first_row = row + chunk.rows;
      } else if (row < stretch.first_row + stretch.rows) {
        wanted.push_back(chunk);
      }
      row += chunk.rows;
    }
  }
  const FileSchema& agreed = agreed_.value();
  reader_.parse_again(set, wanted, agreed.roles, agreed.schema);
  return rows_in(reader_.take_rows(set, agreed.roles.form, agreed.schema, first_row), stretch);
}

void Loader::open_files(Group& group) {
  facts_.recall(group, "files", files_);
  check_together(group, [&] {
    reader_.open(files_ ? files_->of_rank(group.rank()) : std::span<const FileListing>());
  });
  if (request_.split) require_same_files(group);
  if (!files_) {
    std::vector<FileListing> own;
    own.reserve(request_.sets.size());
    for (std::size_t set = 0; set < request_.sets.size(); ++set)
      own.push_back(listing_of(request_.sets[set].path, reader_.files(set).files));
    files_ = JobFiles::gather(group, std::move(own));
  }
  facts_.keep("files", *files_);
}

void Loader::require_same_files(Group& group) const {
  std::vector<Setting> files;
  files.reserve(request_.sets.size());
  for (std::size_t set = 0; set < request_.sets.size(); ++set) {
    files.push_back({fmt::format("files for '{}' with fingerprint", request_.sets[set].name),
                     fmt::format("{:016x}", reader_.files(set).fingerprint)});
  }
  require_same(
      group, files,
      phrase(
          "the files differ; give every worker the same ones or, if each has its own part, add {}",
          Option{"split", "no"}));
}

void Loader::divide_anew(std::vector<std::uint32_t> tasks) {
  division_ = {std::move(tasks)};
  data_.reset();
  reader_.forget_rows();
}

Loader::Summaries Loader::read_shards(Group& group) {
  const Roles& roles = agreed_.value().roles;
  const Schema& schema = agreed_.value().schema;
  std::vector<ShardSummary> own;
  check_together(group, [&] { own = reader_.parse_all(roles, schema); });
  const Encoder encoder(schema);
  for (std::size_t set = 1; set < own.size(); ++set)
    own[set].unknown = reader_.find_unknown(set, encoder);
  Summaries all = group.allgather_values(own);
  for (std::size_t set = 0; set < own.size(); ++set) {
    const ShardSummary total = total_of(all, set);
    total.unknown.check_types(schema, request_.sets[set].path);
    if (total.rows > 0 || request_.may_be_empty) continue;
    refuse("{} has no rows{}", request_.sets[set].path,
           roles.names.empty() ? "" : " below its header");
  }
  const auto same_as_own = [&](const auto& sets) { return sets[0].checksum == own[0].checksum; };
  if (!request_.split && group.size() > 1 && std::ranges::all_of(all, same_as_own)) {
    throw OptionError(phrase(
        "all workers have the same data, so {} would train on every row {} times; leave it out",
        Option{"split", "no"}, group.size()));
  }
  if (roles.form.queries == QueryIds::kRequired) check_queries(group);
  return all;
}

void Loader::check_queries(Group& group) const {
  std::string next_step = "sort the rows so that those of each query lie together";
  if (!request_.split && group.size() > 1)
    next_step += " on one worker, under an id that no other worker has";
  for (std::size_t set = 0; set < request_.sets.size(); ++set)
    require_distinct(group, find_queries(reader_.chunks(set)), next_step);
}

// A replacement parses its shard here. For the other workers that is done, and costs nothing.
void Loader::require_predecessors_rows(const std::string& worker, std::size_t rank) {
  const auto found = reader_.parse_all(agreed_.value().roles, agreed_.value().schema);
  for (std::size_t set = 0; set < found.size(); ++set) {
    if (found[set].checksum != division_.summaries.value()[rank][set].checksum)
      refuse_other_rows(worker, request_.sets[set].path);
  }
}

// The rows are numbered from the end of the first `ranks_before` shards.
void Loader::assemble(std::size_t ranks_before) {
  const FileSchema& agreed = agreed_.value();
  const auto before = std::span(division_.summaries.value()).first(ranks_before);
  outer_queries_ = outer_ids(reader_.chunks(0));
  TrainingData data{agreed.schema};
  for (std::size_t set = 0; set < request_.sets.size(); ++set) {
    data.sets.push_back(
        reader_.take_rows(set, agreed.roles.form, agreed.schema, total_of(before, set).rows));
  }
  data_ = std::move(data);
}

// Once the rows are divided anew, only the sum of the workers' fingerprints can be compared.
void Loader::require_same_rows(Group& group) {
  std::vector<std::uint64_t> found = division_.own_fingerprints;
  group.allreduce(found, sum_of<std::uint64_t>());
  const auto& expected = facts_.settle(group, "rows", fingerprints_, [&] { return found; });
  if (found == expected) return;
  divide_anew({});
  const int newcomers = group.allreduce_value(group.established() ? 0 : 1, sum_of<int>());
  check_together(group, [&] {
    if (newcomers > 0 && group.established()) return;
    const auto set = std::ranges::mismatch(found, expected).in1 - found.begin();
    refuse("{} has other rows than the job started with{}{}",
           request_.sets[static_cast<std::size_t>(set)].path,
           newcomers > 1 ? ", here or on a worker that joined at the same time" : "",
           kLeaveUnchanged);
  });
}

std::vector<LargeNumber> Loader::large_numbers() const {
  LargeNumbers all;
  for (const auto& sets : division_.summaries.value()) all.add(sets[0].large_numbers);
  return all.sample();
}

std::string Loader::warning_of_large_numbers() const {
  LargeNumbers all;
  all.add(large_numbers());
  return all.warning(agreed_.value().schema);
}

}  // namespace treering
