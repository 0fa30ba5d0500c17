#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/model.h"

namespace treering {

enum class DumpFormat : std::uint8_t { kText, kJson, kDot };

// The last three fields are copied into the Graphviz source unescaped.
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
  std::vector<std::string> names;  // features without a name are called f0, f1, ...
  std::vector<std::string> types;  // "int" rounds thresholds up, and "i" omits them
  DotStyle dot;
};

// Dumps a tree exactly as XGBoost's `get_dump` does, for programs. Categories appear as codes.
std::string dump_tree(const Tree& tree, const TreeDumpOptions& options);

// Dumps all trees in the same layout for people, with category names and shorter numbers.
std::string dump(const Model& model, DumpFormat format, bool with_stats);

// Quotes `text` as a JSON string, and escapes every character that a terminal would interpret.
std::string json_string(const std::string& text);

}  // namespace treering
