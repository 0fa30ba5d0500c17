#include "model/dump.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "model/json.h"
#include "model/tree_walk.h"

namespace treering {
namespace {

// Indenting further would make the dump of a very deep tree quadratic.
constexpr std::size_t kMaxIndent = 100;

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

std::string dot_string(const std::string& text) {
  std::string out;
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c == '&' ? "&amp;" : std::string(1, c);
  }
  return out;
}

class Printer {
 public:
  // With a schema, the dump is for people: it has category names and shorter numbers.
  Printer(const Tree& tree, const TreeDumpOptions& options, const Schema* schema = nullptr)
      : tree_(tree), options_(options), schema_(schema) {}

  std::string print() {
    if (options_.format == DumpFormat::kJson) return json();
    return options_.format == DumpFormat::kDot ? dot() : text();
  }

 private:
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

  void json_split(const Node& node, std::size_t depth) {
    add(R"("depth": {}, "split": "{}", )", depth, name(node));
    if (is_indicator(node)) {
      add(R"("yes": {}, "no": {} )", present_child(node), missing_child(node));
    } else {
      const std::string condition = node.categorical
                                        ? fmt::format("[{}]", fmt::join(categories(node), ", "))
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

  std::string digits(float value) const {
    return schema_ != nullptr ? fmt::format("{}", value)
                              : fmt::format("{:.9g}", static_cast<double>(value));
  }

  // Escapes a user's text, so that it cannot be read as part of the dump's syntax.
  std::string plain(const std::string& text) const {
    if (options_.format == DumpFormat::kText) return on_one_line(text);
    if (options_.format == DumpFormat::kDot) return dot_string(on_one_line(text));
    const std::string quoted = json_string(text);
    return quoted.substr(1, quoted.size() - 2);
  }

  std::vector<std::string> categories(const Node& node) const {
    const bool has_names = schema_ != nullptr && schema_->categorical(node.feature);
    const char* const mark = schema_ != nullptr && options_.format == DumpFormat::kJson ? "\"" : "";
    std::vector<std::string> texts;
    for (const std::uint32_t code : tree_.categories_of(node)) {
      const bool named = has_names && code < schema_->info[node.feature].categories.names.size();
      const std::string text =
          named ? plain(schema_->info[node.feature].categories.names[code]) : std::to_string(code);
      texts.push_back(mark + text + mark);
    }
    return texts;
  }

  std::string name(const Node& node) const {
    if (schema_ != nullptr) return plain(schema_->name_of(node.feature));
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
    return fmt::format("{}:{{{}}}", name(node), fmt::join(categories(node), ","));
  }

  std::string stats(const Node& node, char separator) const {
    if (!options_.with_stats) return "";
    const std::string gain =
        node.is_leaf() ? "" : fmt::format("{}gain={}", separator, digits(node.gain));
    return fmt::format("{}{}cover={}", gain, separator, digits(node.cover));
  }

  const Tree& tree_;
  const TreeDumpOptions& options_;
  const Schema* schema_;
  std::string out_;
};

}  // namespace

std::string json_string(const std::string& text) {
  // The library escapes only the C0 control characters, unless it escapes everything beyond ASCII.
  const bool only_ascii = printable(text) != text;
  return Json(text).dump(-1, ' ', only_ascii, Json::error_handler_t::replace);
}

std::string dump_tree(const Tree& tree, const TreeDumpOptions& options) {
  return Printer(tree, options).print();
}

std::string dump(const Model& model, DumpFormat format, bool with_stats) {
  const TreeDumpOptions options{format, with_stats, {}, {}, {.leaf_attributes = "shape=box "}};
  std::string out;
  for (std::size_t i = 0; i < model.trees.size(); ++i) {
    if (format == DumpFormat::kText) out += fmt::format("booster[{}]:\n", i);
    if (format == DumpFormat::kJson) out += i > 0 ? ",\n" : "\n";
    out += Printer(model.trees[i], options, &model.schema).print();
    if (format == DumpFormat::kDot) out += '\n';
  }
  return format == DumpFormat::kJson ? "[" + out + "\n]\n" : out;
}

}  // namespace treering
