#include "dataset/spill.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "base/cores.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "dataset/scratch_file.h"
#include "dataset/tiles.h"
#include "io/file.h"

namespace treering {
namespace {

constexpr std::size_t kBytesPerTask = 2U << 20;
// Linux lets one thread at a time write to a file, so each thread has a file of its own.
constexpr std::size_t kMostFiles = 16;
constexpr std::uint64_t kBytesPerThread = 16U << 20;

constexpr ScratchFile::Purpose kForMatrix = {"the matrix's values",
                                             "TMPDIR, or in a DataIter's cache_prefix"};
constexpr ScratchFile::Purpose kForFiles = {"the rows' values", "scratch_dir or TMPDIR"};

// Whether there is room for that many more files and bytes. The rest of the program must keep some
// of the disk and half of its descriptors. A write beyond `ulimit -f` would kill it with SIGXFSZ.
bool can_spare(const std::string& folder, std::size_t files, std::uint64_t bytes,
               std::uint64_t written = 0) {
  constexpr std::uint64_t kBytesLeftFree = 256U << 20;
  const Descriptor lowest_free(::open(folder.c_str(), O_PATH | O_CLOEXEC));
  struct statvfs disk{};
  rlimit size{};
  rlimit descriptors{};
  return lowest_free && ::fstatvfs(lowest_free.get(), &disk) == 0 &&
         ::getrlimit(RLIMIT_FSIZE, &size) == 0 && ::getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
         disk.f_bavail * disk.f_frsize >= bytes + kBytesLeftFree &&
         written + bytes <= size.rlim_cur &&
         static_cast<std::size_t>(lowest_free.get()) + files <= descriptors.rlim_cur / 2;
}

// By default, Kubernetes evicts pods from a node whose disk has less than a tenth free.
bool is_nearly_full(const std::string& folder) {
  struct statvfs disk{};
  return ::statvfs(folder.c_str(), &disk) != 0 || disk.f_bavail < disk.f_blocks / 9;
}

bool is_sparse(const Dataset& data) { return std::ranges::any_of(data.pieces(), &Piece::sparse); }

// Calls `visit(rows, first_row)` for blocks of rows that are short enough for Ctrl-C to act between
// them.
template <class Visit>
void for_each_short_run(const Dataset& data, Range rows, std::size_t features, Visit visit) {
  constexpr std::size_t kDenseValues = 1U << 19;
  constexpr std::size_t kSparseRows = 1U << 10;
  const std::size_t step = is_sparse(data) ? kSparseRows : kDenseValues / (features + 1) + 1;
  Tile tile;
  for (std::size_t begin = rows.begin; begin < rows.end; begin += step) {
    check_interrupt();
    data.for_each_window({begin, std::min(rows.end, begin + step)}, kAllFeatures, tile,
                         [&](const Window& window, std::size_t first, std::uint64_t /*global*/) {
                           visit(window.rows, first);
                         });
  }
}

std::uint64_t count_entries(const Dataset& source, Range rows) {
  std::uint64_t entries = 0;
  source.for_each_run(rows, [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
    entries += run.offsets[run.count] - run.offsets[0];
  });
  return entries;
}

Piece copy_dense(const Dataset& source, std::size_t features, ThreadPool& pool) {
  const auto values = std::make_shared<Buffer<float>>(source.rows() * features);
  const auto copy = [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
    std::copy_n(run.values, run.count * features, values->data() + first * features);
  };
  pool.run_ranges(source.rows(), kBytesPerTask / sizeof(float) / (features + 1) + 1,
                  [&](Range rows, std::size_t /*thread*/) { source.for_each_run(rows, copy); });
  return {.rows = {source.rows(), values->data(), features}, .storage = values};
}

// The count is only a hint, since another thread may change which of the caller's values are
// missing.
Piece copy_sparse(const Dataset& source, Range rows, std::size_t features) {
  const auto copy = std::make_shared<Tile>();
  const std::uint64_t expected = count_entries(source, rows);
  copy->values.reserve(expected);
  copy->features.reserve(expected);
  copy->offsets.reserve(rows.size() + 1);
  copy->offsets.push_back(0);
  for_each_short_run(source, rows, features, [&](const Rows& run, std::size_t /*first*/) {
    const std::uint64_t begin = run.offsets[0];
    const std::uint64_t end = run.offsets[run.count];
    for (std::size_t i = 1; i <= run.count; ++i)
      copy->offsets.push_back(copy->values.size() + run.offsets[i] - begin);
    copy->values.insert(copy->values.end(), run.values + begin, run.values + end);
    copy->features.insert(copy->features.end(), run.features + begin, run.features + end);
  });
  return {
      .rows = {rows.size(), copy->values.data(), 0, copy->offsets.data(), copy->features.data()},
      .storage = copy};
}

// The size of a copy: 4 bytes for each dense value, and 8 for each sparse one.
std::uint64_t bytes_to_copy(const Dataset& source, std::size_t features) {
  if (!is_sparse(source)) return source.rows() * features * sizeof(float);
  return count_entries(source, {0, source.rows()}) * (sizeof(std::uint32_t) + sizeof(float));
}

using SharedFile = std::shared_ptr<ScratchFile>;

class FileReader : public RowReader {
 public:
  bool overwrite(std::span<const std::byte> bytes) const { return file_->overwrite(start_, bytes); }

 protected:
  FileReader(SharedFile file, std::uint64_t start) : file_(std::move(file)), start_(start) {}

  // `first` counts words from the start of the piece.
  template <class Word>
  void read_words(std::uint64_t first, Word* words, std::size_t count) const {
    file_->read(start_ + first * sizeof(Word), std::as_writable_bytes(std::span(words, count)));
  }

 private:
  SharedFile file_;
  std::uint64_t start_;
};

// The values lie row by row.
class DenseReader final : public FileReader {
 public:
  DenseReader(SharedFile file, std::uint64_t start, std::size_t width)
      : FileReader(std::move(file), start), width_(width) {}

  bool sparse() const override { return false; }

  Window read(Range rows, Range features, Tile& tile) const override {
    // A shorter gap than this is cheaper to read over than to skip with another system call.
    constexpr std::size_t kWorthSkipping = 1024;
    if (width_ - features.size() < kWorthSkipping) features = {0, width_};
    const std::size_t width = features.size();
    rows = dense_tile(rows, width);
    tile.values.resize(rows.size() * width);
    const std::size_t together = width == width_ ? rows.size() : 1;
    for (std::size_t i = 0; i < rows.size(); i += together) {
      read_words((rows.begin + i) * width_ + features.begin, tile.values.data() + i * width,
                 together * width);
    }
    return {{rows.size(), tile.values.data(), width}, features.begin};
  }

 private:
  std::size_t width_;
};

// Each entry is one word, with the feature in its low half and the value in its high half.
class SparseReader final : public FileReader {
 public:
  SparseReader(SharedFile file, std::uint64_t start, std::vector<std::uint64_t> offsets)
      : FileReader(std::move(file), start), offsets_(std::move(offsets)) {}

  bool sparse() const override { return true; }

  Window read(Range rows, Range /*features*/, Tile& tile) const override {
    rows = sparse_tile(rows, offsets_.data());
    const std::uint64_t first = offsets_[rows.begin];
    tile.offsets.resize(rows.size() + 1);
    for (std::size_t i = 0; i <= rows.size(); ++i)
      tile.offsets[i] = offsets_[rows.begin + i] - first;
    Buffer<std::uint64_t>& entries = source_tile(tile).offsets;
    entries.resize(tile.offsets.back());
    read_words(first, entries.data(), entries.size());
    tile.features.resize(entries.size());
    tile.values.resize(entries.size());
    std::ranges::transform(entries, tile.features.begin(),
                           [](std::uint64_t entry) { return static_cast<std::uint32_t>(entry); });
    std::ranges::transform(entries, tile.values.begin(), [](std::uint64_t entry) {
      return std::bit_cast<float>(static_cast<std::uint32_t>(entry >> 32));
    });
    return {{rows.size(), tile.values.data(), 0, tile.offsets.data(), tile.features.data()}};
  }

 private:
  std::vector<std::uint64_t> offsets_;
};

Piece write_dense(const Dataset& source, Range rows, std::size_t features, const SharedFile& file) {
  const std::uint64_t start = file->size();
  for_each_short_run(source, rows, features, [&](const Rows& run, std::size_t /*first*/) {
    file->append(std::as_bytes(std::span(run.values, run.count * features)));
  });
  return lazy_piece(rows.size(), features, std::make_shared<DenseReader>(file, start, features));
}

// It makes one pass, since two need not agree if another thread changes the caller's arrays.
Piece write_sparse(const Dataset& source, Range rows, std::size_t features,
                   const SharedFile& file) {
  const std::uint64_t start = file->size();
  std::vector<std::uint64_t> offsets = {0};
  offsets.reserve(rows.size() + 1);
  Buffer<std::uint64_t> entries;
  for_each_short_run(source, rows, features, [&](const Rows& run, std::size_t /*first*/) {
    const std::uint64_t end = run.offsets[run.count];
    for (std::uint64_t at = run.offsets[0]; at < end; at += entries.size()) {
      entries.resize(std::min<std::uint64_t>(end - at, kTileValues));
      std::transform(run.features + at, run.features + at + entries.size(), run.values + at,
                     entries.begin(), [](std::uint32_t feature, float value) {
                       return std::uint64_t{std::bit_cast<std::uint32_t>(value)} << 32 | feature;
                     });
      file->append(std::as_bytes(std::span(entries)));
    }
    for (std::size_t i = 0; i < run.count; ++i)
      offsets.push_back(offsets.back() + run.offsets[i + 1] - run.offsets[i]);
  });
  return lazy_piece(rows.size(), features,
                    std::make_shared<SparseReader>(file, start, std::move(offsets)));
}

}  // namespace

std::vector<Piece> copy_to_memory(const Dataset& source, std::size_t features, ThreadPool& pool) {
  if (!is_sparse(source)) return {copy_dense(source, features, pool)};
  std::vector<Piece> pieces(std::min(pool.size(), source.rows()));
  pool.run(pieces.size(), [&](std::size_t part, std::size_t /*thread*/) {
    pieces[part] = copy_sparse(source, part_of(source.rows(), pieces.size(), part), features);
  });
  return pieces;
}

Spill::Spill(IfFull if_full, std::size_t threads)
    : folder_(MemoryBudget().folder()), named_(false), if_full_(if_full), threads_(threads) {}

Spill::Spill(std::string folder, std::size_t threads)
    : folder_(std::move(folder)),
      named_(true),
      if_full_(IfFull::kFail),
      threads_(threads),
      files_{std::make_shared<ScratchFile>(folder_, kForMatrix)} {}

std::vector<Piece> Spill::keep(const Dataset& source, std::size_t features) {
  if (source.rows() == 0) return {};
  const std::uint64_t bytes = bytes_to_copy(source, features);
  bytes_ += bytes;
  std::size_t parts = std::min({bytes / kBytesPerThread + 1, kMostFiles, source.rows()});
  if (parts > 1) parts = std::min(parts, threads_ > 0 ? threads_ : usable_cores());
  const bool wants_files = named_ || bytes_ > kBytesInMemory;
  if (wants_files && (if_full_ == IfFull::kFail || can_spare(folder_, parts, bytes_))) {
    try {
      return write(source, features, parts);
    } catch (const NoRoom&) {
      if (if_full_ == IfFull::kFail) throw;
      files_.clear();
    }
  }
  ThreadPool pool(parts);
  return copy_to_memory(source, features, pool);
}

std::vector<Piece> Spill::write(const Dataset& source, std::size_t features, std::size_t parts) {
  while (files_.size() < parts)
    files_.push_back(std::make_shared<ScratchFile>(folder_, kForMatrix));
  const auto write_part = is_sparse(source) ? write_sparse : write_dense;
  std::vector<Piece> pieces(parts);
  ThreadPool(parts).run(parts, [&](std::size_t part, std::size_t /*thread*/) {
    pieces[part] = write_part(source, part_of(source.rows(), parts, part), features, files_[part]);
  });
  return pieces;
}

SharedSpill::SharedSpill(MemoryBudget budget, std::size_t threads)
    : budget_(std::move(budget)),
      folder_(budget_.folder()),
      lanes_(std::min(threads, kMostFiles)) {}

std::optional<Piece> SharedSpill::write(const Dataset& rows, std::size_t features,
                                        std::size_t thread) {
  constexpr std::uint64_t kMemoryLeftFree = 256U << 20;
  Lane& lane = lanes_[thread % lanes_.size()];
  const std::scoped_lock lock(lane.mutex);
  const std::uint64_t bytes = bytes_to_copy(rows, features);
  const auto may_stay = [&] {
    return !budget_.names_folder() && !budget_.limit() &&
           budget_.has_room_for(bytes + kMemoryLeftFree);
  };
  const bool is_tight =
      is_nearly_full(folder_) || !can_spare(folder_, 1, bytes, lane.file ? lane.file->size() : 0);
  if (is_tight && may_stay()) return std::nullopt;
  try {
    if (!lane.file) lane.file = std::make_shared<ScratchFile>(folder_, kForFiles);
    return (is_sparse(rows) ? write_sparse : write_dense)(rows, {0, rows.rows()}, features,
                                                          lane.file);
  } catch (const NoRoom&) {
    if (!may_stay()) throw;
    return std::nullopt;
  }
}

bool overwrite_spilled(const Piece& piece, std::span<const float> values) {
  return dynamic_cast<const FileReader&>(*piece.reader).overwrite(std::as_bytes(values));
}

bool is_spilled(const Piece& piece) {
  return dynamic_cast<const FileReader*>(piece.reader.get()) != nullptr;
}

}  // namespace treering
