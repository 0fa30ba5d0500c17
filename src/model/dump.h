#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/model.h"

namespace treering {

enum class DumpFormat : std::uint8_t { kText, kJson, kDot };

// The last three are put into the graph as they are.
struct DotStyle {
  std::string yes_color = "#0000FF";
  std::string no_color = "#FF0000";
  std::string graph_lines;
  std::string split_attributes;
  std::string leaf_attributes;
};

struct TreeDumpOptions {
  DumpFormat format = DumpFormat::kText;
  bool with_stats = false;
  std::vector<std::string> names;  // features beyond these are f0, f1, ...
  std::vector<std::string> types;  // "int" rounds thresholds up, and "i" leaves them out
  DotStyle dot;
};

// For programs to read, to the character as XGBoost's `get_dump` gives it. Categories go by code.
std::string dump_tree(const Tree& tree, const TreeDumpOptions& options);

// All trees in that layout, for people to read: categories go by name, and numbers are short.
std::string dump(const Model& model, DumpFormat format, bool with_stats);

// In quotes, and with no character that a terminal would act on.
std::string json_string(const std::string& text);

}  // namespace treering
