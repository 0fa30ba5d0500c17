#pragma once

// Reads the columns of a frame from Arrow's C stream, without copying or converting them.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/arrow/column.h"

namespace treering {

// A column's values in some consecutive batches. It may have no chunks, but has no empty one.
struct ChunkedColumn {
  std::string name;
  const ArrowSchema* type = nullptr;
  std::vector<ArrowColumn> chunks;
  std::size_t rows = 0;
  std::shared_ptr<const void> storage;  // keeps the type and the chunks alive
};

class ArrowStream {
 public:
  // Both constructors take over what they are given. Structs are the rows of a table, unless
  // `is_column`. Any other values are one column.
  ArrowStream(ArrowArrayStream& stream, bool is_column);
  ArrowStream(ArrowSchema& schema, ArrowArray& only_batch, bool is_column);

  bool is_table() const { return is_table_; }
  const ArrowSchema& schema() const { return *schema_; }

  // Reads batches until they hold `values` values, or to the end if that is not given.
  std::vector<ChunkedColumn> read(std::optional<std::size_t> values);
  bool is_at_end() const { return !stream_ && !only_batch_; }

  // Tells the producer to stop. The columns that were read stay valid.
  void close();

 private:
  using Batch = std::unique_ptr<ArrowOwner<ArrowArray>>;

  // Returns null at the end.
  Batch next_batch();
  void check(int status);

  std::optional<ArrowOwner<ArrowArrayStream>> stream_;
  Batch only_batch_;
  std::shared_ptr<ArrowOwner<ArrowSchema>> schema_;
  bool is_table_ = false;
};

}  // namespace treering
