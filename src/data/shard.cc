#include "data/shard.h"

#include "base/hash.h"
#include "data/parsers.h"

namespace treering {
namespace {

bool already_meets(const ParsedChunk& chunk, const ParseRules& rules) {
  for (std::size_t i = 0; i < chunk.columns.size(); ++i) {
    const auto& [read_as, counts, words] = chunk.columns[i];
    const ColumnType wanted = rules.types[i];
    if (wanted == read_as || wanted == ColumnType::kUnknown) continue;
    if (read_as != ColumnType::kUnknown) return false;
    if (wanted == ColumnType::kText && counts.numbers + counts.gaps > 0) return false;
    if (wanted == ColumnType::kNumber && !words.empty()) return false;
  }
  return true;
}

}  // namespace

Shard::Shard(const Source& source, Portion portion, const Roles& roles, Match match)
    : libsvm_(roles.libsvm), files_(source.files) {
  if (!source.dialect) return;
  chunks_ = plan_chunks(files_, portion);
  for (const Chunk& chunk : chunks_) {
    if (bindings_.contains(chunk.file)) continue;
    bindings_[chunk.file] = bind_file(files_[chunk.file], *source.dialect, roles, match);
  }
}

ParsedChunk Shard::parse(std::size_t chunk, const ParseRules& rules) const {
  const auto& [file, bytes] = chunks_[chunk];
  const ChunkText text(files_[file], bytes);
  ParsedChunk parsed =
      libsvm_ ? parse_libsvm(text, rules) : parse_table(text, bindings_.at(file), rules);
  parsed.checksum = checksum(std::as_bytes(std::span(text.text())));
  return parsed;
}

void Shard::bring_up_to(const ParseRules& rules, std::vector<std::optional<ParsedChunk>>& parsed,
                        ThreadPool& pool) const {
  parsed.resize(size());
  pool.run(size(), [&](std::size_t i, std::size_t /*thread*/) {
    std::optional<ParsedChunk>& chunk = parsed[i];
    if (!chunk || !already_meets(*chunk, rules)) chunk = parse(i, rules);
  });
}

}  // namespace treering
