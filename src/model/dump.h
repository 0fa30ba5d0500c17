#pragma once

// Single trees for programs to read, to the character as XGBoost's `get_dump` gives them.

#include <string>
#include <vector>

#include "model/dump.h"

namespace treering {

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

// Categories go by code.
std::string dump_tree(const Tree& tree, const TreeDumpOptions& options);

}  // namespace treering
