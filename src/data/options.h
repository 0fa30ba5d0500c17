#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

// The columns that are the label if the user names none.
inline constexpr std::array<std::string_view, 2> kLabelNames = {"label", "target"};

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
