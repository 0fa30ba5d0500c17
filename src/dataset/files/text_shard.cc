// The Shard of CSV, TSV and libsvm files, whose chunks are ranges of bytes.

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "dataset/files/shard.h"
#include "formats/csv/row_finder.h"
#include "formats/parsers.h"

namespace treering {
namespace {

// The size is fixed, so that a replacement with another number of threads cuts the same chunks.
constexpr std::size_t kChunkBytes = 2U << 20;
// A parsed chunk has about 80 bytes of overhead for each column, so wide tables get longer chunks.
constexpr std::size_t kChunkBytesPerColumn = 256;
constexpr std::size_t kLongestChunk = 256U << 20;

class TextShard final : public Shard {
 public:
  TextShard(const FileSet& source, const Roles& roles, Match match)
      : Shard(source, roles, match), libsvm_(roles.libsvm), open_(files_.size()) {}

  void parse(std::span<const std::size_t> indices, const ParseRules& rules, ThreadPool& pool,
             const Take& take) override {
    pool.run(indices.size(), [&](std::size_t i, std::size_t thread) {
      take(indices[i], parse_chunk(chunk(indices[i]), rules), thread);
    });
  }

 private:
  struct OpenFile {
    OpenFile(const DataFile& file, Binding bound)
        : binding(std::move(bound)), rows(file, binding.syntax, binding.data_start) {}

    Binding binding;
    RowFinder rows;
  };

  std::uint64_t length(std::size_t file) override { return files_[file]->size(); }

  void open(std::size_t file) override {
    if (open_.at(file)) return;
    open_[file] =
        std::make_unique<OpenFile>(files_[file], bind_file(*files_[file], source_, roles_, match_));
  }

  std::vector<Range> cut_file(std::size_t /*file*/, Range offsets) override {
    const std::size_t step =
        std::clamp(kChunkBytesPerColumn * roles_.targets.size(), kChunkBytes, kLongestChunk);
    std::vector<Range> chunks;
    for (std::size_t at = offsets.begin; at < offsets.end; at += step)
      chunks.push_back({at, std::min(at + step, offsets.end)});
    return chunks;
  }

  std::optional<std::uint64_t> find_other_query(const Chunk& chunk,
                                                std::optional<std::string>& query) override {
    const auto& [binding, finder] = *open_[chunk.file];
    const ChunkText text = finder.read(chunk.offsets);
    for (const std::string_view row : text.rows()) {
      const std::string id =
          libsvm_ ? std::string(query_in_libsvm(row)) : query_in_table(row, binding);
      if (id.empty()) continue;
      if (!query) query = id;
      if (id != *query) return text.offset_of(std::to_address(row.begin()));
    }
    return std::nullopt;
  }

  ParsedChunk parse_chunk(const Chunk& chunk, const ParseRules& rules) const {
    const DataFile& file = files_[chunk.file];
    const auto& [binding, finder] = *open_[chunk.file];
    if (libsvm_ && !rules.reading.times.empty()) {
      refuse(
          "{} is libsvm, which has only plain numbers, but the model has dates or times\n  next: "
          "give the rows as a table",
          file->name());
    }
    const ChunkText text = finder.read(chunk.offsets);
    file->require_text(text.text(), text.offset_of(std::to_address(text.text().begin())));
    ParsedChunk parsed =
        libsvm_ ? parse_libsvm(text, binding.form, rules) : parse_table(text, binding, rules);
    parsed.file = file;
    parsed.checksum = checksum(std::as_bytes(std::span(text.text())));
    return parsed;
  }

  bool libsvm_;
  std::vector<std::unique_ptr<OpenFile>> open_;  // by file; null outside the shard
};

}  // namespace

std::unique_ptr<Shard> text_shard(const FileSet& source, const Roles& roles, Match match) {
  return std::make_unique<TextShard>(source, roles, match);
}

}  // namespace treering
