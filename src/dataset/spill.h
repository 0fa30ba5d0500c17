#pragma once

// Copies a set's values to the host's memory or to files. The pieces of a source must be either all
// sparse, or all dense with every feature.

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "base/threads.h"
#include "dataset/dataset.h"

namespace treering {

class ScratchFile;

// Keeps the raw values of one matrix: the first few MiB in memory, and the rest in scratch files,
// which last as long as their pieces do.
class Spill {
 public:
  static constexpr std::uint64_t kBytesInMemory = 8U << 20;

  // What happens to values that the folder has no room for.
  enum class IfFull : std::uint8_t { kFail, kUseMemory };

  // The files go into TMPDIR. With 0 `threads`, all cores copy.
  Spill(IfFull if_full, std::size_t threads);

  // The user has named a folder, so all values go there, and those on a GPU too.
  Spill(std::string folder, std::size_t threads);

  // Whether rows from a GPU are spilled too. If not, a table copies them within that GPU.
  bool takes_gpu_rows() const { return named_; }

  // Copies `source`, and returns the copy's pieces in order.
  std::vector<Piece> keep(const Dataset& source, std::size_t features);

 private:
  std::vector<Piece> write(const Dataset& source, std::size_t features, std::size_t parts);

  std::string folder_;
  bool named_;
  IfFull if_full_;
  std::size_t threads_;
  std::uint64_t bytes_ = 0;  // the total that `keep` has copied
  std::vector<std::shared_ptr<ScratchFile>> files_;
};

// Like a Spill into the budget's folder, for threads that each come with rows of their own.
class SharedSpill {
 public:
  SharedSpill(MemoryBudget budget, std::size_t threads);

  // Returns nothing if the folder has little room, and the rows can stay in memory instead. They
  // cannot if the user gave a folder or a limit. `thread` is below the number of threads.
  std::optional<Piece> write(const Dataset& rows, std::size_t features, std::size_t thread);

 private:
  struct Lane {
    std::mutex mutex;
    std::shared_ptr<ScratchFile> file;
  };

  MemoryBudget budget_;
  std::string folder_;
  std::deque<Lane> lanes_;
};

bool is_spilled(const Piece& piece);

// Replaces all values of a dense piece that is spilled. Returns false if the disk refused them.
bool overwrite_spilled(const Piece& piece, std::span<const float> values);

// Returns the pieces of the copy, in order. They are plain memory, and have no reader.
std::vector<Piece> copy_to_memory(const Dataset& source, std::size_t features, ThreadPool& pool);

}  // namespace treering
