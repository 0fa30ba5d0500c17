#pragma once

// Raw values are needed only until they are binned, and take four times the room of their bins. So
// a shard's values go to temporary files chunk by chunk, and are never all in memory at once.

#include <atomic>
#include <vector>

#include "dataset/spill.h"
#include "formats/parsed_chunk.h"

namespace treering {

// The feature values of one set's parsed chunks. Threads may call it for different chunks, each
// with its own number in the pool.
class ParkedValues {
 public:
  ParkedValues(std::size_t chunks, std::size_t threads, const MemoryBudget& budget,
               bool is_for_training);

  // Moves a chunk's values to a file, unless they are among the first few or SharedSpill declines.
  // They replace any that were parked for that chunk before.
  void park(std::size_t index, ParsedChunk& chunk, std::size_t thread);

  // Gives the chunk its values back, if they are parked.
  void restore(std::size_t index, ParsedChunk& chunk) const;

  // Moves restored values back to their file, after they have been changed.
  void park_again(std::size_t index, ParsedChunk& chunk, std::size_t thread);

  // It has no reader if the chunk still holds its values.
  const Piece& piece(std::size_t index) const { return pieces_[index]; }

 private:
  void move_to_file(std::size_t index, ParsedChunk& chunk, std::size_t thread);

  std::vector<Piece> pieces_;  // by chunk
  SharedSpill spill_;
  std::uint64_t bytes_in_memory_;  // the most that is not parked
  bool parks_sparse_;
  std::atomic<std::uint64_t> bytes_ = 0;
};

}  // namespace treering
