// Makes a table independent of the caller's memory, as a DMatrix and the library's Matrix are.

#include <algorithm>
#include <utility>

#include "base/radix_sort.h"
#include "dataset/device_rows.h"
#include "dataset/spill.h"
#include "dataset/tables/table.h"
#include "dataset/views.h"

namespace treering {
namespace {

Dataset joined(std::vector<Piece> pieces) {
  Dataset data;
  for (Piece& piece : pieces) data.add(std::move(piece));
  return data;
}

// Reads the rows into memory in the source's order, and shows them in the order of `chosen`.
Piece gathered(const Dataset& source, std::size_t features, std::span<const std::uint32_t> chosen) {
  Buffer<std::uint64_t> pairs(chosen.size());  // each is a place in `chosen`, and its row
  for (std::uint64_t i = 0; i < chosen.size(); ++i) pairs[i] = i << 32 | chosen[i];
  const auto row_of = [](std::uint64_t pair) { return static_cast<std::uint32_t>(pair); };
  Buffer<std::uint64_t> spare;
  radix_sort(std::span(pairs), spare, row_of);
  std::vector<std::uint32_t> ascending(chosen.size());
  std::vector<std::uint32_t> places(chosen.size());
  for (std::uint32_t i = 0; i < pairs.size(); ++i) {
    ascending[i] = row_of(pairs[i]);
    places[pairs[i] >> 32] = i;
  }
  ThreadPool pool(1);
  const Dataset sorted = joined({chosen_piece(source, features, std::move(ascending))});
  return chosen_piece(joined(copy_to_memory(sorted, features, pool)), features, std::move(places));
}

}  // namespace

void hold_values(Table& table, Spill& spill) {
  const std::uint32_t features = table.schema.features;
  if (!gpu_holding(table.values())) return table.set_values(spill.keep(table.values(), features));
  if (table.converted_on_gpu) return;
  std::vector<Piece> copies;
  for (const Piece& piece : table.values().pieces())
    copies.push_back(piece.on_device()->recode({.features = features}));
  table.set_values(std::move(copies));
}

// A block of the rows is in memory at a time. Each block costs up to a pass over the source.
Table slice_values(const Table& table, std::vector<std::uint32_t> chosen, Spill& spill) {
  constexpr std::size_t kMostBlocks = 8;
  constexpr std::size_t kFewestRowsOfBlock = 1024;
  if (std::ranges::none_of(table.values().pieces(), is_spilled))
    return table.take_values(std::move(chosen));
  Table slice = table.take_values(chosen);
  const std::size_t features = table.schema.features;
  const std::size_t blocks = std::min(kMostBlocks, divide_up(chosen.size(), kFewestRowsOfBlock));
  std::vector<Piece> pieces;
  for (std::size_t index = 0; index < blocks; ++index) {
    const Range block = part_of(chosen.size(), blocks, index);
    const auto rows = std::span(chosen).subspan(block.begin, block.size());
    for (Piece& piece : spill.keep(joined({gathered(table.values(), features, rows)}), features))
      pieces.push_back(std::move(piece));
  }
  slice.set_values(std::move(pieces));
  return slice;
}

}  // namespace treering
