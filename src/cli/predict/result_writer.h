#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/threads.h"
#include "cli/predict/kept_types.h"
#include "formats/parsed_chunk.h"

namespace treering {

// The columns of `treering predict`'s output.
struct ResultShape {
  std::vector<std::string> kept;     // the names of those that are copied from the data
  KeptTypes kept_types;              // for Parquet, if the data has types
  std::vector<std::string> results;  // the names of the others
  bool are_whole = false;            // the results are numbers of leaves or classes
  std::vector<std::string> classes;  // if not empty, the results index these names

  // All names. Refuses two that are the same.
  std::vector<std::string> names() const;
};

// The results for some rows of a chunk.
struct ScoredRows {
  const ParsedChunk* chunk = nullptr;
  Range rows;
  std::vector<float> values;  // row by row
};

// Calls `visit(cells, its_rows)` for the pieces of a chunk's kept column that make up `rows`.
template <class Visit>
void for_each_piece(std::span<const KeptCells> pieces, Range rows, Visit visit) {
  std::size_t first = 0;
  for (const KeptCells& piece : pieces) {
    const std::size_t begin = std::max(rows.begin, first);
    const std::size_t end = std::min(rows.end, first + piece.rows);
    if (begin < end) visit(piece, Range{begin - first, end - first});
    first += piece.rows;
  }
}

// Writes results in one format, in the order of the calls.
class ResultWriter {
 public:
  virtual ~ResultWriter() = default;

  virtual void write(std::span<const ScoredRows> results, ThreadPool& pool) = 0;
  // Adds the rows of a file that another writer of the same kind and shape has made as a part.
  virtual void append(const DataFile& part) = 0;
  // Returns how many kept cells were changed, so that no terminal or spreadsheet acts on them.
  virtual std::uint64_t close() = 0;
};

// A part has no header, and its writer gives no notices.
std::unique_ptr<ResultWriter> text_results(ResultShape shape, char separator, bool is_part,
                                           ByteSink out);
std::unique_ptr<ResultWriter> parquet_results(ResultShape shape, const std::string& path,
                                              ByteSink out);

}  // namespace treering
