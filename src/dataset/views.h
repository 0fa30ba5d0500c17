#pragma once

// Pieces that show other values in another form. Values on the host are not copied. Values on a GPU
// are copied within it, since kernels read them in place.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "dataset/code_lookup.h"
#include "dataset/dataset.h"
#include "formats/cells/missing_words.h"

namespace treering {

// Values of any type but float are rounded to it each time that they are read.
struct StridedColumn {
  std::variant<const float*, const double*, const std::int64_t*, const std::int32_t*,
               const std::int16_t*, const std::int8_t*, const std::uint8_t*, const bool*>
      first;
  std::ptrdiff_t stride = 1;  // in values
};

// Dense rows in any layout. Row-major floats are used in place, with no reader.
Piece strided_piece(std::size_t rows, std::vector<StridedColumn> columns,
                    std::shared_ptr<const void> storage);

// New codes for one feature. Any other value becomes missing.
struct CodeMap {
  std::uint32_t feature = 0;  // after reordering
  std::vector<float> codes;
  std::vector<float> keys;  // the ascending values that `codes` stand for; if empty, 0, 1, 2...
  MissingWordCodes missing_words;  // for rows from a text file, which are never on a GPU

  static CodeMap identity(std::uint32_t feature, std::size_t count);

  CodeLookup lookup() const {
    return {codes.data(), keys.empty() ? nullptr : keys.data(),
            static_cast<std::uint32_t>(codes.size())};
  }
  float operator()(float value) const {
    return std::isnan(value) ? missing_words(value) : lookup()(value);
  }
};

struct Recoding {
  std::uint32_t features = 0;
  float missing = kMissing;            // one more value that is missing, in features with no map
  std::vector<std::uint32_t> sources;  // each feature's source column; empty if none moves
  std::vector<CodeMap> maps;           // by ascending feature
  // The features, in dense rows on the host, in which `missing` is an ordinary value.
  std::vector<std::uint32_t> unmarked;
};

// Returns `source` itself if the recoding changes nothing.
Piece recoded_piece(Piece source, const std::shared_ptr<const Recoding>& recoding);

// The GPU that holds all of the values, if one does.
std::optional<int> gpu_holding(const Dataset& data);

// Rows of `source` in any order, repeats included. Its dense pieces must have all `features`.
Piece chosen_piece(Dataset source, std::size_t features, std::vector<std::uint32_t> rows);

}  // namespace treering
