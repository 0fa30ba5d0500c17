#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/rows.h"
#include "formats/arrow/columnar_file.h"
#include "formats/cells/category_value.h"
#include "formats/cells/large_numbers.h"
#include "formats/label_rule.h"
#include "io/text_file.h"

namespace treering {

enum class ColumnType : std::uint8_t {
  kUnknown,  // accepts any cell, and counts the kinds
  kNumber,   // plain numbers, or dates, or true and false
  kPlain,    // only plain numbers
  kDate,     // only dates
  kClock,    // only times of day
  kText,
  kPaddedText,  // keeps padding, since some of a model's categories differ only by it
  kCode,        // codes of categories that have no names
};

constexpr bool is_text(ColumnType type) {
  return type == ColumnType::kText || type == ColumnType::kPaddedText;
}

// What a column's cells were, whatever type it was read as.
struct CellCounts {
  std::uint64_t numbers = 0;
  std::uint64_t dates = 0;
  std::uint64_t gaps = 0;
  std::uint64_t lookalikes = 0;  // numbers and dates in a spelling that is not read
  std::uint64_t words = 0;
  std::uint64_t clocks = 0;  // the `dates` that are only a time of day

  std::uint64_t filled() const { return numbers + dates + gaps + lookalikes + words; }

  CellCounts& operator+=(const CellCounts& other) {
    numbers += other.numbers;
    dates += other.dates;
    gaps += other.gaps;
    lookalikes += other.lookalikes;
    words += other.words;
    clocks += other.clocks;
    return *this;
  }
};

// How to read the cells of a chunk.
struct ParseRules {
  std::vector<ColumnType> types;     // each feature's, then the label's; libsvm needs none
  std::optional<LabelRule> label;    // nothing if labels are not wanted
  std::vector<std::string> classes;  // if not empty, the only text labels allowed
  Reading reading;                   // how the training rows were read, once that is known
  // If it is not null, the parsers give it the features' large numbers.
  SharedLargeNumbers* large_numbers = nullptr;
  // The rows may only be scored, and a training checks them itself. So a typed file may have
  // infinite features and missing labels, as an array may.
  bool may_only_score = false;
};

// Some rows of a column that is copied to the output from a Parquet or Arrow IPC file.
struct KeptCells {
  std::size_t rows = 0;
  std::optional<std::string> constant;  // a partition's value, unless that is null
  std::optional<HeldColumn> array;      // nothing for a partition
};

struct ParsedChunk {
  struct Column {
    ColumnType read_as = ColumnType::kUnknown;
    CellCounts counts;
    std::vector<std::string> words;  // a text cell's value is an index into this
  };

  // What the type of a categorical feature says about it.
  struct Typed {
    CategoryType type = CategoryType::kValues;
    std::vector<std::vector<std::string>> declared;  // the lists of its ordered dictionaries
  };

  // Rows with one query id. Their query may start in an earlier chunk.
  struct QueryRun {
    std::string id;
    std::size_t first_row = 0;
    std::uint64_t offset = 0;  // where that row starts in `file`
  };

  std::size_t count = 0;
  std::size_t width = 0;  // a table's features, or the highest sparse feature plus one
  Buffer<float> values;
  Buffer<std::uint64_t> offsets;  // empty for tables
  Buffer<std::uint32_t> features;
  std::vector<float> labels;   // row by row
  std::vector<float> margins;  // row by row
  std::vector<float> weights;
  std::vector<QueryRun> queries;
  std::vector<std::string> kept;  // the cells of `Binding::kept`, row by row

  // The rows are from a Parquet or Arrow IPC file. Only then are the next two filled.
  bool is_typed = false;
  std::map<std::uint32_t, Typed> typed;             // by feature
  std::vector<std::vector<KeptCells>> kept_arrays;  // by column, and in place of `kept`

  std::vector<Column> columns;  // in the order of `ParseRules::types`
  std::uint64_t checksum = 0;
  std::uint64_t minus_ones = 0;       // labels that were read as 0
  std::uint64_t swallowing_rows = 0;  // rows whose quoted line breaks look like row ends
  DataFile file;                      // null until the chunk has been parsed

  // "train.csv, line 12" or "train.parquet, row 11". It is for errors only.
  std::string place_of(std::uint64_t offset) const {
    return is_typed ? file->name() + ", row " + std::to_string(offset + 1) : file->place_of(offset);
  }

  Rows rows() const {
    if (offsets.empty()) return {count, values.data(), width};
    return {count, values.data(), 0, offsets.data(), features.data()};
  }
};

using ParsedChunks = std::vector<ParsedChunk>;

}  // namespace treering
