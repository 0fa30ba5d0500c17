// The Shard of Parquet and Arrow IPC files, whose chunks are ranges of rows within a row group.
//
// A group can be decoded only from its start, and may be larger than memory. So each thread streams
// a group of its own, a chunk at a time. When no group is left to start, or memory allows no more
// decoders, threads share those that are under way: one decodes the next chunk, while the others
// turn earlier ones into rows.

#include <algorithm>
#include <deque>
#include <mutex>

#include "base/interrupt.h"
#include "dataset/files/bound_files.h"
#include "dataset/files/shard.h"
#include "dataset/scratch_file.h"
#include "formats/arrow/batch_parser.h"

namespace treering {
namespace {

// The size is fixed, so that a replacement with another number of threads cuts the same chunks.
constexpr std::size_t kChunkValues = 1U << 19;
constexpr std::size_t kFewestRows = 64;
constexpr std::size_t kMostRows = 1U << 16;
// A batch costs microseconds for each column, so that of a wide table has several chunks.
constexpr std::size_t kBatchRows = 1U << 12;
constexpr std::size_t kMostChunksInBatch = 4;
// To give workers equal rows, each reads every footer. In a store, it does so only for so many.
constexpr std::size_t kMostRemoteFooters = 16;

using Cursor = ColumnarFile::Cursor;

class ColumnarShard final : public Shard {
 public:
  ColumnarShard(const FileSet& source, const Roles& roles, Match match)
      : Shard(source, roles, match),
        features_(roles.features()),
        chunk_rows_(std::clamp(kChunkValues / (features_ + 1), kFewestRows, kMostRows)),
        bound_(source, roles, match) {}

  void parse(std::span<const std::size_t> indices, const ParseRules& rules, ThreadPool& pool,
             const Take& take) override {
    if (indices.empty()) return;
    Schedule schedule(runs_of(indices), pool.size());
    if (!last_reader_.cursor) memory_ = decoder_memory();
    Effort effort{.memory = memory_};
    std::uint64_t each = 0;
    for (const Run& run : schedule.runs)
      each = std::max(each, bound_.outline(chunk(run.indices[0]).file).decoder_bytes);
    schedule.most_open =
        std::clamp<std::uint64_t>(effort.memory / (each + 1), 1, schedule.runs.size());
    if (schedule.most_open < pool.size()) effort.threads = pool.size();
    schedule.runs.front().reader = std::exchange(last_reader_, {});
    pool.run(indices.size(), [&](std::size_t /*task*/, std::size_t thread) {
      Run& run = schedule.claim(thread);
      std::unique_lock lock(run.mutex);
      const std::size_t index = run.indices[run.decoded++];
      const Chunk& next = chunk(index);
      const std::shared_ptr<const BoundFile> file = bound_.open(next.file);
      const std::vector<HeldColumn> batches = decode(run.reader, next, file->binding, effort);
      if (run.decoded == run.indices.size()) {
        if (index == indices.back() && index + 1 < size()) last_reader_ = std::move(run.reader);
        run.reader = {};
      }
      lock.unlock();
      take(index,
           parse_batches(batches, files_[next.file], next.offsets.begin, file->binding, rules),
           thread);
    });
  }

 private:
  struct Reader {
    std::shared_ptr<const BoundFile> file;
    std::unique_ptr<Cursor> cursor;
    std::pair<std::size_t, std::size_t> group;  // the file, and its row group
  };

  // What one reader may use.
  struct Effort {
    std::size_t threads = 1;
    std::uint64_t memory = UINT64_MAX;
  };

  // Chunks of one row group.
  struct Run {
    std::span<const std::size_t> indices;
    std::size_t claimed = 0;  // guarded by the Schedule
    std::mutex mutex;         // guards the rest
    std::size_t decoded = 0;
    Reader reader;

    std::size_t unclaimed() const { return indices.size() - claimed; }
  };

  struct Schedule {
    std::deque<Run> runs;
    std::vector<Run*> by_thread;
    std::size_t started = 0;
    std::size_t open = 0;  // the started runs that have unclaimed chunks
    std::size_t most_open = 1;
    std::mutex mutex;

    Schedule(std::deque<Run> all, std::size_t threads) : runs(std::move(all)), by_thread(threads) {}

    // Returns a run with a chunk that is now this thread's to decode. There must be one left.
    Run& claim(std::size_t thread) {
      const std::scoped_lock lock(mutex);
      Run*& run = by_thread[thread];
      if (run == nullptr || run->unclaimed() == 0) {
        const auto left = [](const Run* other) {
          return other != nullptr ? other->unclaimed() : 0;
        };
        const bool starts = started < runs.size() && open < most_open;
        open += starts ? 1 : 0;
        run = starts ? &runs[started++] : std::ranges::max(by_thread, {}, left);
      }
      if (++run->claimed == run->indices.size()) --open;
      return *run;
    }
  };

  std::pair<std::size_t, std::size_t> group_of(const Chunk& chunk) {
    const BoundFiles::Outline& outline = bound_.outline(chunk.file);
    if (chunk.offsets.end > outline.starts.back())
      refuse("{} has other rows than the job started with{}", files_[chunk.file]->name(),
             kLeaveUnchanged);
    return {chunk.file, outline.group_of(chunk.offsets.begin)};
  }

  std::deque<Run> runs_of(std::span<const std::size_t> indices) {
    std::deque<Run> runs;
    while (!indices.empty()) {
      const auto group = group_of(chunk(indices[0]));
      std::size_t count = 1;
      while (count < indices.size() && group_of(chunk(indices[count])) == group) ++count;
      runs.emplace_back(indices.first(count));
      indices = indices.subspan(count);
    }
    return runs;
  }

  // What all readers together may take.
  std::uint64_t decoder_memory() const {
    constexpr std::uint64_t kAlways = 48U << 20;
    constexpr std::uint64_t kLeast = 8U << 20;
    constexpr std::uint64_t kBytesBesideBins = 16;  // in each row, once training has begun
    if (!budget_) return UINT64_MAX;
    std::uint64_t wanted = kAlways;
    for (std::size_t i = 0; i < size(); ++i)
      wanted += chunk(i).offsets.size() * (features_ + kBytesBesideBins);
    // The rest of the room is for batches, chunks and labels.
    return std::max(kLeast, budget_->room_for(3 * wanted) / 3);
  }

  Scratch make_scratch() const {
    const auto file = std::make_shared<ScratchFile>(
        budget_.value().folder(), ScratchFile::Purpose{"a row group's columns", "scratch_dir"});
    return {[file](std::string_view bytes) {
              check_interrupt();
              file->append(std::as_bytes(std::span(bytes)));
            },
            [file](std::uint64_t offset, std::span<char> out) {
              file->read(offset, std::as_writable_bytes(out));
            }};
  }

  std::unique_ptr<Cursor> start_group(const ColumnarFile& file, std::size_t group,
                                      const FieldBinding& binding, Effort effort) const {
    const std::size_t rows =
        chunk_rows_ * std::min(divide_up(kBatchRows, chunk_rows_), kMostChunksInBatch);
    RowGroups::Request request{group, binding.read, rows, effort.threads};
    if (!budget_ || is_in_memory(budget_->folder())) return std::make_unique<Cursor>(file, request);
    try {
      return std::make_unique<Cursor>(
          file, RowGroups::Request{request.group, request.fields, rows, effort.threads,
                                   effort.memory, [this] { return make_scratch(); }});
    } catch (const NoRoom&) {
      if (budget_->limit()) throw;
      return std::make_unique<Cursor>(file, request);
    }
  }

  // A reader that has failed is dropped, since Arrow does not say what state it is left in.
  std::vector<HeldColumn> decode(Reader& reader, const Chunk& chunk, const FieldBinding& binding,
                                 Effort effort) {
    const auto group = group_of(chunk);
    const std::shared_ptr<const BoundFile> file = bound_.open(chunk.file);
    std::unique_ptr<Cursor> cursor = std::move(reader.cursor);
    if (!cursor || reader.group != group || cursor->position() > chunk.offsets.begin) {
      cursor.reset();
      cursor = start_group(file->file, group.second, binding, effort);
    }
    std::vector<HeldColumn> batches = cursor->take(chunk.offsets);
    reader = {file, std::move(cursor), group};
    return batches;
  }

  std::vector<std::uint64_t> weights(ThreadPool& pool) override {
    if (files_.size() > kMostRemoteFooters && files_[0]->is_remote()) return stored_sizes();
    std::vector<std::uint64_t> rows(files_.size());
    pool.run(rows.size(),
             [&](std::size_t file, std::size_t /*thread*/) { rows[file] = length(file); });
    return rows;
  }

  std::uint64_t length(std::size_t file) override { return bound_.outline(file).starts.back(); }

  void open(std::size_t file) override { bound_.outline(file); }

  // The chunks end where Arrow's batches do, which are counted from the start of their group.
  std::vector<Range> cut_file(std::size_t file, Range offsets) override {
    const BoundFiles::Outline& outline = bound_.outline(file);
    std::vector<Range> chunks;
    for (std::size_t row = offsets.begin; row < offsets.end; row = chunks.back().end) {
      const std::size_t index = outline.group_of(row);
      const Range group{outline.starts[index], outline.starts[index + 1]};
      const std::size_t next = row + chunk_rows_ - (row - group.begin) % chunk_rows_;
      chunks.push_back({row, std::min({next, group.end, offsets.end})});
    }
    return chunks;
  }

  std::optional<std::uint64_t> find_other_query(const Chunk& chunk,
                                                std::optional<std::string>& query) override {
    const FieldBinding ids = bound_.open(chunk.file)->binding.queries_alone();
    const ParsedChunk parsed =
        parse_batches(decode(query_reader_, chunk, ids, {1, UINT64_MAX}), files_[chunk.file],
                      chunk.offsets.begin, ids, {.types = {ColumnType::kNumber}});
    for (const ParsedChunk::QueryRun& run : parsed.queries) {
      if (!query) query = run.id;
      if (run.id == *query) continue;
      query_reader_ = {};
      return run.offset;
    }
    return std::nullopt;
  }

  std::size_t features_;
  std::size_t chunk_rows_;
  BoundFiles bound_;
  std::uint64_t memory_ = 0;  // for all readers
  Reader last_reader_;        // where the last call of `parse` ended
  Reader query_reader_;
};

}  // namespace

std::unique_ptr<Shard> columnar_shard(const FileSet& source, const Roles& roles, Match match) {
  return std::make_unique<ColumnarShard>(source, roles, match);
}

}  // namespace treering
