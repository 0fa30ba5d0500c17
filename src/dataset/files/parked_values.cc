#include "dataset/files/parked_values.h"

namespace treering {
namespace {

// A training set's values are freed once they are binned, but a validation set's stay.
std::uint64_t bytes_in_memory(const MemoryBudget& budget, bool is_for_training) {
  const std::uint64_t most =
      std::min<std::uint64_t>(32U << 20, budget.limit().value_or(UINT64_MAX) / 32);
  return is_for_training ? most : most / 4;
}

// A sparse chunk keeps its offsets' first entry, which tells it from a dense one.
void free_values(ParsedChunk& chunk) {
  chunk.values = Buffer<float>();
  chunk.features = Buffer<std::uint32_t>();
  if (!chunk.offsets.empty()) chunk.offsets = Buffer<std::uint64_t>(1, 0);
}

}  // namespace

ParkedValues::ParkedValues(std::size_t chunks, std::size_t threads, const MemoryBudget& budget,
                           bool is_for_training)
    : pieces_(chunks),
      spill_(budget, threads),
      bytes_in_memory_(bytes_in_memory(budget, is_for_training)),
      // A sparse validation set is never binned, and would be read from its file for every tree.
      parks_sparse_(is_for_training || budget.limit()) {}

void ParkedValues::park(std::size_t index, ParsedChunk& chunk, std::size_t thread) {
  pieces_[index] = {};
  if (!chunk.offsets.empty() && !parks_sparse_) return;
  bytes_ += (chunk.values.size() + chunk.features.size()) * sizeof(float);
  if (bytes_ > bytes_in_memory_ && !chunk.values.empty()) move_to_file(index, chunk, thread);
}

void ParkedValues::move_to_file(std::size_t index, ParsedChunk& chunk, std::size_t thread) {
  Dataset rows;
  rows.add({.rows = chunk.rows()});
  pieces_[index] = spill_.write(rows, chunk.width, thread).value_or(Piece{});
  if (pieces_[index].reader) free_values(chunk);
}

void ParkedValues::restore(std::size_t index, ParsedChunk& chunk) const {
  const Piece& piece = pieces_[index];
  if (!piece.reader) return;
  if (!piece.sparse()) chunk.values.reserve(chunk.count * chunk.width);
  Tile tile;
  for (Range left{0, chunk.count}; left.size() > 0;) {
    const Rows run = piece.read(left, kAllFeatures, tile).rows;
    const std::size_t values = run.sparse() ? run.offsets[run.count] : run.count * run.width;
    for (std::size_t row = 1; run.sparse() && row <= run.count; ++row)
      chunk.offsets.push_back(chunk.values.size() + run.offsets[row]);
    if (run.sparse())
      chunk.features.insert(chunk.features.end(), run.features, run.features + values);
    chunk.values.insert(chunk.values.end(), run.values, run.values + values);
    left.begin += run.count;
  }
}

void ParkedValues::park_again(std::size_t index, ParsedChunk& chunk, std::size_t thread) {
  if (!pieces_[index].reader) return;
  if (pieces_[index].sparse() || !overwrite_spilled(pieces_[index], chunk.values))
    return move_to_file(index, chunk, thread);
  free_values(chunk);
}

}  // namespace treering
