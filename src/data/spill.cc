#include "data/spill.h"

#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "data/tiles.h"

namespace treering {

class Spill::File {
 public:
  explicit File(std::string folder) : folder_(std::move(folder)), fd_(nameless_file(folder_)) {
    if (!fd_) fail_to_write();
  }

  // In four-byte words, as are all places in the file.
  std::uint64_t size() const { return size_; }

  template <class Word>
  void append(const Word* words, std::size_t count) {
    if (!write_all(fd_.get(), {reinterpret_cast<const char*>(words), count * sizeof(Word)})) {
      fail_to_write();
    }
    size_ += count;
  }

  template <class Word>
  void read(std::uint64_t place, Word* words, std::size_t count) const {
    const std::span bytes(reinterpret_cast<char*>(words), count * sizeof(Word));
    const auto done = read_at(fd_.get(), place * sizeof(Word), bytes);
    if (done == bytes.size()) return;
    fail("cannot read the batches back from {}: {}", folder_, system_message(done ? EIO : errno));
  }

 private:
  [[noreturn]] void fail_to_write() const {
    fail(
        "cannot keep the batches in {}: {}\n  next: name a folder with room in cache_prefix or "
        "TMPDIR",
        folder_, system_message());
  }

  std::string folder_;
  Descriptor fd_;
  std::uint64_t size_ = 0;
};

namespace {

// Row by row.
class DenseReader final : public RowReader {
 public:
  DenseReader(std::shared_ptr<const Spill::File> file, std::uint64_t start, std::size_t width)
      : file_(std::move(file)), start_(start), width_(width) {}

  bool sparse() const override { return false; }

  Window read(Range rows, Range features, Tile& tile) const override {
    // Skipping less than this saves less than another call costs.
    constexpr std::size_t kWorthSkipping = 1024;
    if (width_ - features.size() < kWorthSkipping) features = {0, width_};
    const std::size_t width = features.size();
    rows = dense_tile(rows, width);
    tile.values.resize(rows.size() * width);
    const std::size_t together = width == width_ ? rows.size() : 1;
    for (std::size_t i = 0; i < rows.size(); i += together) {
      file_->read(start_ + (rows.begin + i) * width_ + features.begin,
                  tile.values.data() + i * width, together * width);
    }
    return {{rows.size(), tile.values.data(), width}, features.begin};
  }

 private:
  std::shared_ptr<const Spill::File> file_;
  std::uint64_t start_;
  std::size_t width_;
};

// All features, then all values.
class SparseReader final : public RowReader {
 public:
  SparseReader(std::shared_ptr<const Spill::File> file, std::uint64_t start,
               std::vector<std::uint64_t> offsets)
      : file_(std::move(file)), start_(start), offsets_(std::move(offsets)) {}

  bool sparse() const override { return true; }

  Window read(Range rows, Range /*features*/, Tile& tile) const override {
    rows = sparse_tile(rows, offsets_.data());
    const std::uint64_t first = offsets_[rows.begin];
    tile.offsets.resize(rows.size() + 1);
    for (std::size_t i = 0; i <= rows.size(); ++i)
      tile.offsets[i] = offsets_[rows.begin + i] - first;
    tile.features.resize(tile.offsets.back());
    tile.values.resize(tile.offsets.back());
    file_->read(start_ + first, tile.features.data(), tile.features.size());
    file_->read(start_ + offsets_.back() + first, tile.values.data(), tile.values.size());
    return {{rows.size(), tile.values.data(), 0, tile.offsets.data(), tile.features.data()}};
  }

 private:
  std::shared_ptr<const Spill::File> file_;
  std::uint64_t start_;
  std::vector<std::uint64_t> offsets_;
};

template <class Visit>
void for_each_run(const Piece& piece, Visit visit) {
  Tile tile;
  for (Range rest{0, piece.rows.count}; rest.size() > 0;) {
    const Rows run = piece.read(rest, kAllFeatures, tile).rows;
    visit(run);
    rest.begin += run.count;
  }
}

}  // namespace

Spill::Spill(const std::string& folder, bool takes_gpu_rows)
    : file_(std::make_shared<File>(folder)), takes_gpu_rows_(takes_gpu_rows) {}

Piece Spill::keep(const Piece& source, std::size_t features) {
  const std::uint64_t start = file_->size();
  const std::size_t rows = source.rows.count;
  if (!source.sparse()) {
    for_each_run(source,
                 [&](const Rows& run) { file_->append(run.values, run.count * run.width); });
    return lazy_piece(rows, features, std::make_shared<DenseReader>(file_, start, features));
  }
  std::vector<std::uint64_t> offsets = {0};
  offsets.reserve(rows + 1);
  for_each_run(source, [&](const Rows& run) {
    file_->append(run.features + run.offsets[0], run.offsets[run.count] - run.offsets[0]);
    for (std::size_t i = 0; i < run.count; ++i) {
      offsets.push_back(offsets.back() + run.offsets[i + 1] - run.offsets[i]);
    }
  });
  for_each_run(source, [&](const Rows& run) {
    file_->append(run.values + run.offsets[0], run.offsets[run.count] - run.offsets[0]);
  });
  return lazy_piece(rows, features,
                    std::make_shared<SparseReader>(file_, start, std::move(offsets)));
}

}  // namespace treering
