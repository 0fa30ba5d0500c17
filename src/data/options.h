#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace treering {

enum class Format : std::uint8_t { kGuess, kCsv, kTsv, kLibsvm };

// What the user says about the data files. Columns are names or 0-based indices.
struct DataOptions {
  Format format = Format::kGuess;
  std::optional<bool> header;
  std::optional<std::string> label;
  std::optional<std::string> weight;
  std::vector<std::string> ignore;
  std::vector<std::string> categorical;
};

}  // namespace treering
