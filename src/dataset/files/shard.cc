#include "dataset/files/shard.h"

#include <algorithm>
#include <numeric>

namespace treering {
namespace {

std::unique_ptr<Shard> empty_shard(const FileSet& source, const Roles& roles, Match match) {
  const bool is_columnar = source.dialect && source.dialect->container;
  return (is_columnar ? columnar_shard : text_shard)(source, roles, match);
}

// Tells each text file which of its stored bytes are in the portion.
void expect_reads(std::span<const DataFile> files, std::span<const std::uint64_t> sizes,
                  Portion portion) {
  const std::size_t total = std::reduce(sizes.begin(), sizes.end());
  Range left{part_of(total, portion.of, portion.slices.begin).begin,
             part_of(total, portion.of, portion.slices.end).begin};
  for (const DataFile& file : files) {
    const std::size_t size = file->stored_size();
    const Range own{std::min(left.begin, size), std::min(left.end, size)};
    if (own.size() > 0) file->expect_reads(own);
    left = {left.begin - own.begin, left.end - own.end};
  }
}

}  // namespace

std::unique_ptr<Shard> Shard::cut(const FileSet& source, Portion portion, const Roles& roles,
                                  Match match, ThreadPool& pool) {
  std::unique_ptr<Shard> shard = empty_shard(source, roles, match);
  if (!source.dialect) return shard;
  // Opening an object is mostly waiting. Text is also unpacked here, which takes memory.
  constexpr std::size_t kRequestsAtOnce = 16;
  const bool waits = source.dialect->container && source.files[0]->is_remote();
  ThreadPool openers(std::max(pool.size(), waits ? kRequestsAtOnce : 1));
  Place begin;
  Place end{source.files.size()};
  if (portion.slices.size() < portion.of) {
    const std::vector<std::uint64_t> weights = shard->weights(openers);
    if (!source.dialect->container) expect_reads(source.files, weights, portion);
    begin = shard->start_of_slice(weights, portion.slices.begin, portion.of);
    end = shard->start_of_slice(weights, portion.slices.end, portion.of);
  }
  if (roles.form.queries == QueryIds::kRequired) {
    begin = shard->end_of_query(begin);
    end = shard->end_of_query(end);
  }
  if (begin >= end) return shard;
  std::vector<std::vector<Range>> by_file(end.file + (end.offset > 0 ? 1 : 0) - begin.file);
  openers.run(by_file.size(), [&](std::size_t i, std::size_t /*thread*/) {
    const std::size_t file = begin.file + i;
    const Range offsets{i == 0 ? begin.offset : 0,
                        file == end.file ? end.offset : shard->length(file)};
    if (offsets.size() == 0) return;
    shard->open(file);
    by_file[i] = shard->cut_file(file, offsets);
  });
  for (std::size_t i = 0; i < by_file.size(); ++i) {
    for (const Range offsets : by_file[i]) shard->chunks_.push_back({begin.file + i, offsets});
  }
  return shard;
}

std::unique_ptr<Shard> Shard::of_chunks(const FileSet& source, std::vector<Chunk> chunks,
                                        const Roles& roles, Match match) {
  std::unique_ptr<Shard> shard = empty_shard(source, roles, match);
  for (const Chunk& chunk : chunks) shard->open(chunk.file);
  shard->chunks_ = std::move(chunks);
  return shard;
}

// With slices of equal stored bytes, a worker need not open the other workers' files.
std::vector<std::uint64_t> Shard::stored_sizes() const {
  std::vector<std::uint64_t> sizes(files_.size());
  std::ranges::transform(files_, sizes.begin(), &TextFile::stored_size);
  return sizes;
}

Place Shard::start_of_slice(std::span<const std::uint64_t> weights, std::size_t slice,
                            std::size_t slices) {
  __extension__ using Wide = unsigned __int128;
  std::size_t edge = part_of(std::reduce(weights.begin(), weights.end()), slices, slice).begin;
  for (std::size_t file = 0; file < weights.size(); ++file) {
    if (edge == 0) return {file};
    if (edge < weights[file])
      return {file, static_cast<std::uint64_t>(Wide{edge} * length(file) / weights[file])};
    edge -= weights[file];
  }
  return {weights.size()};
}

// Returns the end of the query that holds the first row at or after `edge`. The workers on both
// sides of an edge find the same place without communicating, and the edges keep their order.
Place Shard::end_of_query(Place edge) {
  if (edge == Place{}) return edge;
  std::optional<std::string> query;
  for (; edge.file < files_.size(); edge = {edge.file + 1}) {
    const Range rest{edge.offset, length(edge.file)};
    if (rest.size() == 0) continue;
    open(edge.file);
    for (const Range offsets : cut_file(edge.file, rest)) {
      if (const auto offset = find_other_query({edge.file, offsets}, query))
        return {edge.file, *offset};
    }
  }
  return edge;
}

}  // namespace treering
