#include "model/tree_dump.h"

#include <fmt/format.h>

#include <cmath>

#include "model/tree_walk.h"

namespace treering {
namespace {

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  std::string out;
  for (const char c : text) {
    if (const std::size_t at = kSpecial.find(c); at != std::string_view::npos) {
      out += {'\\', kLetters[at]};
    } else if (static_cast<unsigned char>(c) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(c));
    } else {
      out += c;
    }
  }
  return out;
}

std::string digits(float value) { return fmt::format("{:.9g}", static_cast<double>(value)); }

class Printer {
 public:
  Printer(const Tree& tree, const TreeDumpOptions& options) : tree_(tree), options_(options) {}

  std::string text() {
    walk_tree(tree_, [&](std::uint32_t id, const Node& node, std::size_t depth) {
      if (!is_indicator(node)) out_.append(std::min(depth, kMaxIndent), '\t');
      if (node.is_leaf()) {
        add("{}:{}", id, label(node));
      } else if (is_indicator(node)) {
        add("{}:[{}] yes={},no={}", id, label(node), present_child(node), missing_child(node));
      } else {
        add("{}:[{}] yes={},no={},missing={}", id, label(node), yes_child(node), no_child(node),
            missing_child(node));
      }
      add("{}\n", stats(node, ','));
    });
    return std::move(out_);
  }

  std::string json() {
    const auto indent = [&](std::size_t depth) {
      out_.append(2 * std::min(depth + 1, kMaxIndent), ' ');
    };
    walk_tree(
        tree_,
        [&](std::uint32_t id, const Node& node, std::size_t depth) {
          if (depth > 0) out_ += out_.back() == '}' ? ", \n" : "\n";
          indent(depth);
          add(R"({{ "nodeid": {}, )", id);
          if (!node.is_leaf()) return json_split(node, depth);
          add(R"("leaf": {} )", digits(node.value));
          if (options_.with_stats) add(R"(, "cover": {} )", digits(node.cover));
          out_ += '}';
        },
        [&](std::uint32_t /*id*/, std::size_t depth) {
          out_ += '\n';
          indent(depth);
          out_ += "]}";
        });
    return std::move(out_);
  }

  std::string dot() {
    const DotStyle& style = options_.dot;
    add("digraph {{\n    graph [ rankdir=TB ]\n{}", style.graph_lines);
    walk_tree(tree_, [&](std::uint32_t id, const Node& node, std::size_t /*depth*/) {
      add("\n    {} [ label=\"{}{}\" {}]\n", id, label(node), stats(node, '\n'),
          node.is_leaf() ? style.leaf_attributes : style.split_attributes);
      if (node.is_leaf()) return;
      for (const std::uint32_t child : {node.left, node.right}) {
        const bool missing = child == missing_child(node);
        add("    {} -> {} [label=\"{}{}\" color=\"{}\"]\n", id, child,
            child == yes_child(node) ? "yes" : "no", missing ? ", missing" : "",
            missing ? style.yes_color : style.no_color);
      }
    });
    return out_ + '}';
  }

 private:
  void json_split(const Node& node, std::size_t depth) {
    add(R"("depth": {}, "split": "{}", )", depth, name(node));
    if (is_indicator(node)) {
      add(R"("yes": {}, "no": {} )", present_child(node), missing_child(node));
    } else {
      const std::string condition =
          node.categorical ? fmt::format("[{}]", fmt::join(tree_.categories_of(node), ", "))
                           : threshold(node);
      add(R"("split_condition": {}, "yes": {}, "no": {}, "missing": {} )", condition,
          yes_child(node), no_child(node), missing_child(node));
    }
    if (options_.with_stats)
      add(R"(, "gain": {}, "cover": {})", digits(node.gain), digits(node.cover));
    out_ += R"(, "children": [)";
  }

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(out_), format, std::forward<Args>(args)...);
  }

  static std::uint32_t present_child(const Node& node) {
    return node.default_left ? node.right : node.left;
  }

  bool has_type(const Node& node, std::string_view type) const {
    return !node.is_leaf() && !node.categorical && node.feature < options_.types.size() &&
           options_.types[node.feature] == type;
  }

  bool is_indicator(const Node& node) const { return has_type(node, "i"); }

  std::string name(const Node& node) const {
    return node.feature < options_.names.size() ? escaped(options_.names[node.feature])
                                                : fmt::format("f{}", node.feature);
  }

  std::string threshold(const Node& node) const {
    if (!has_type(node, "int") || options_.format == DumpFormat::kDot) return digits(node.value);
    return fmt::format("{:.0f}", std::ceil(node.value) + 0.0);
  }

  std::string label(const Node& node) const {
    if (node.is_leaf()) return "leaf=" + digits(node.value);
    if (is_indicator(node)) return name(node);
    if (!node.categorical) return fmt::format("{}<{}", name(node), threshold(node));
    return fmt::format("{}:{{{}}}", name(node), fmt::join(tree_.categories_of(node), ","));
  }

  std::string stats(const Node& node, char separator) const {
    if (!options_.with_stats) return "";
    const std::string gain =
        node.is_leaf() ? "" : fmt::format("{}gain={}", separator, digits(node.gain));
    return fmt::format("{}{}cover={}", gain, separator, digits(node.cover));
  }

  const Tree& tree_;
  const TreeDumpOptions& options_;
  std::string out_;
};

}  // namespace

std::string dump_tree(const Tree& tree, const TreeDumpOptions& options) {
  Printer printer(tree, options);
  if (options.format == DumpFormat::kJson) return printer.json();
  return options.format == DumpFormat::kDot ? printer.dot() : printer.text();
}

}  // namespace treering
