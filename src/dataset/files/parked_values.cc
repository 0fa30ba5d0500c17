#include "dataset/files/parked_values.h"

namespace treering {
namespace {

constexpr std::uint64_t kBytesInMemory = 32U << 20;

// A sparse chunk keeps its offsets' first entry, which tells it from a dense one.
void free_values(ParsedChunk& chunk) {
  chunk.values = Buffer<float>();
  chunk.features = Buffer<std::uint32_t>();
  if (!chunk.offsets.empty()) chunk.offsets = Buffer<std::uint64_t>(1, 0);
}

}  // namespace

ParkedValues::ParkedValues(std::size_t chunks, std::size_t threads)
    : pieces_(chunks), spill_(threads) {}

void ParkedValues::park(std::size_t index, ParsedChunk& chunk, std::size_t thread) {
  pieces_[index] = {};
  bytes_ += (chunk.values.size() + chunk.features.size()) * sizeof(float);
  if (bytes_ > kBytesInMemory && !chunk.values.empty()) move_to_file(index, chunk, thread);
}

void ParkedValues::move_to_file(std::size_t index, ParsedChunk& chunk, std::size_t thread) {
  pieces_[index] = spill_.write(chunk.rows(), chunk.width, thread).value_or(Piece{});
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
