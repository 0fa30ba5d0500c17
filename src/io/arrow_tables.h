#pragma once

// The interface of the module that reads Parquet and Arrow IPC, and writes Parquet. Rows cross it
// by Arrow's C interfaces, and bytes by callbacks, so the module opens no file itself.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrow_abi.h"

namespace treering {

enum class Container : std::uint8_t { kParquet, kIpcFile, kIpcStream };

using ReadBytes =
    std::function<void(std::uint64_t offset, std::span<char> out)>;  // fills all of `out`
using ByteSink = std::function<void(std::string_view)>;

struct ByteSource {
  std::uint64_t size = 0;
  ReadBytes read;
  bool is_remote = false;  // so that a few long reads are better than many short ones
};

// An empty temporary file, which lasts as long as either function does.
struct Scratch {
  ByteSink append;
  ReadBytes read;
};

// A file whose rows lie in groups, each of which can be read by itself. Threads may share it.
class RowGroups {
 public:
  virtual ~RowGroups() = default;

  virtual void export_schema(ArrowSchema* out) const = 0;

  // The number of rows in each group.
  virtual std::vector<std::uint64_t> sizes() const = 0;

  struct Request {
    std::size_t group = 0;
    std::vector<int> fields;     // ascending indices into the schema, and at least one
    std::size_t batch_rows = 0;  // a hint
    std::size_t threads = 1;     // how many may decode one batch
    // If the decoders would need more bytes than this, the rows pass through a scratch file.
    std::uint64_t memory = UINT64_MAX;
    std::function<Scratch()> scratch;
  };
  // An estimate of the memory that it takes to decode all of the request's fields at once.
  virtual std::uint64_t decoder_bytes(const Request& request) const = 0;
  // Text may come as a dictionary, even if the schema has none.
  virtual void export_rows(const Request& request, ArrowArrayStream* out) const = 0;
};

// One column of a batch to write. Its kind says which member has the values.
struct OutputColumn {
  enum Kind : std::uint8_t { kNumbers, kWholeNumbers, kTexts, kSlices };

  // Some rows of an array that stays its owner's.
  struct Slice {
    const ArrowSchema* type = nullptr;
    const ArrowArray* array = nullptr;
    std::size_t first_row = 0;
    std::size_t rows = 0;
  };

  Kind kind = kNumbers;
  std::vector<float> numbers;
  std::vector<std::optional<std::string_view>> texts;
  std::vector<Slice> slices;
};

class ParquetWriter {
 public:
  virtual ~ParquetWriter() = default;

  // Before the first batch: widens a column's type to hold `type` too, and refuses another kind of
  // value. A column for which it is never called takes its type from the first batch.
  virtual void allow_type(std::size_t column, const ArrowSchema& type) = 0;

  virtual void write(std::span<const OutputColumn> columns) = 0;
  // There must have been a batch, if only an empty one.
  virtual void close() = 0;
};

class ArrowTables {
 public:
  virtual ~ArrowTables() = default;

  // An IPC stream has no index, so it is one group, and is read through here to count its rows.
  virtual std::unique_ptr<RowGroups> open(Container container, ByteSource source) const = 0;

  virtual std::unique_ptr<ParquetWriter> parquet_writer(std::vector<std::string> names,
                                                        ByteSink out) const = 0;
};

}  // namespace treering
