#include "gpu_simulator/ptx/parser.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {
namespace {

constexpr std::array<std::string_view, 6> kSpaceNames = {"generic", "global", "shared",
                                                         "local",   "param",  "const"};

// Words, and single marks. The empty token is the end.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  std::string_view peek() const { return token_; }
  const char* position() const { return token_.data(); }

  std::string_view take() {
    if (token_.empty()) unsupported("PTX that ends in the middle of a statement");
    const std::string_view token = token_;
    advance();
    return token;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unsupported("PTX with '{}' in place of '{}'", token_, token);
  }

  std::uint64_t number() {
    const std::string_view token = take();
    const auto value = literal(token);
    if (!value) unsupported("PTX with '{}' in place of a number", token);
    return *value;
  }

  void skip_line() {
    drop_line();
    advance();
  }

 private:
  void drop_line() { rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size())); }

  void advance() {
    while (!rest_.empty() && (std::isspace(rest_[0]) != 0 || rest_.starts_with("//"))) {
      if (rest_[0] == '/') {
        drop_line();
      } else {
        rest_.remove_prefix(1);
      }
    }
    std::size_t size = 0;
    while (size < rest_.size()) {
      const char c = rest_[size];
      if (std::isalnum(c) != 0 || c == '_' || c == '$' || c == '%' || c == '.' || c == '-') {
        ++size;
      } else if (c == ':' && rest_.substr(size, 2) == "::") {
        size += 2;
      } else {
        break;
      }
    }
    token_ = rest_.substr(0, std::max<std::size_t>(size, 1));
    rest_.remove_prefix(token_.size());
  }

  std::string_view rest_;
  std::string_view token_;
};

// As in `.shared .align 4 .b8 name[12]` or `.const .u32 name[2] = {1, 2}`.
Variable parse_variable(Tokens& tokens) {
  Variable variable;
  std::size_t element = 0;
  while (tokens.peek().starts_with('.')) {
    const std::string_view word = tokens.take().substr(1);
    if (word == "align") {
      variable.alignment = tokens.number();
    } else if (const auto space = space_named(word)) {
      if (variable.space == Space::kGeneric) variable.space = *space;  // not what it points to
    } else if (const auto bits = literal(word.substr(1))) {
      element = *bits / 8;
    } else if (word != "extern" && word != "visible" && word != "weak" && word != "ptr") {
      unsupported("a variable that is .{}", word);
    }
  }
  variable.name = tokens.take();
  variable.size = element;
  while (tokens.accept("[")) {
    variable.size *= tokens.peek() == "]" ? 0 : tokens.number();
    tokens.expect("]");
  }
  if (tokens.accept("=")) {
    const bool list = tokens.accept("{");
    do {
      const std::uint64_t value = tokens.number();
      for (std::size_t i = 0; i < element; ++i) {
        variable.initial.push_back(static_cast<std::byte>(value >> 8 * i));
      }
    } while (tokens.accept(","));
    if (list) tokens.expect("}");
  }
  return variable;
}

class KernelParser {
 public:
  explicit KernelParser(std::string_view text) : tokens_(text) {}

  KernelSource parse() && {
    parse_heading();
    while (!scopes_.empty()) parse_item();
    return std::move(kernel_);
  }

 private:
  void parse_heading() {
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      kernel_.parameters.push_back(parse_variable(tokens_));
      tokens_.accept(",");
    }
    while (!tokens_.accept("{")) {
      const std::string_view directive = tokens_.take();
      if (directive != ".maxntid" && directive != ".minnctapersm" && directive != ".maxnreg") {
        unsupported("the directive {}", directive);
      }
      std::uint64_t product = tokens_.number();
      while (tokens_.accept(",")) product *= tokens_.number();
      if (directive == ".maxntid") kernel_.max_threads = product;
    }
    scopes_.emplace_back();
  }

  void parse_item() {
    const std::string_view first = tokens_.peek();
    if (tokens_.accept("{")) {
      scopes_.emplace_back();
    } else if (tokens_.accept("}")) {
      scopes_.pop_back();
    } else if (tokens_.accept(".reg")) {
      parse_registers();
    } else if (first == ".loc" || first == ".pragma") {
      tokens_.skip_line();
    } else if (first == ".param" || first.starts_with("call")) {
      unsupported("calls of device functions, such as printf, assert and what is not inlined");
    } else if (first.starts_with('.')) {
      kernel_.variables.push_back(parse_variable(tokens_));
      tokens_.expect(";");
    } else {
      parse_statement();
    }
  }

  void parse_registers() {
    while (tokens_.peek().starts_with('.')) tokens_.take();
    do {
      const std::string name(tokens_.take());
      if (tokens_.accept("<")) {
        const std::uint64_t count = tokens_.number();
        tokens_.expect(">");
        if (scopes_.size() == 1 && name.starts_with('%')) continue;  // they keep their names
        for (std::uint64_t i = 0; i < count; ++i) declare(name + std::to_string(i));
      } else {
        declare(name);
      }
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  void declare(const std::string& name) { scopes_.back()[name] = fmt::format("%#{}", declared_++); }

  std::string parse_name() {
    const std::string_view name = tokens_.take();
    for (std::size_t depth = scopes_.size(); depth-- > 0;) {
      const auto found = scopes_[depth].find(name);
      if (found != scopes_[depth].end()) return found->second;
    }
    return std::string(name);
  }

  Operand parse_operand() {
    Operand operand;
    if (tokens_.accept("[")) {
      operand.names.push_back(parse_name());
      if (tokens_.accept("+")) operand.offset = tokens_.number();
      tokens_.expect("]");
      return operand;
    }
    const bool list = tokens_.accept("{");
    do {
      operand.names.push_back(parse_name());
    } while (tokens_.accept(list ? "," : "|"));
    if (list) tokens_.expect("}");
    return operand;
  }

  void parse_statement() {
    const char* const begin = tokens_.position();
    Statement statement;
    if (tokens_.accept("@")) {
      statement.guard_negated = tokens_.accept("!");
      statement.guard = parse_name();
    }
    statement.opcode = tokens_.take();
    if (tokens_.accept(":")) {
      const bool fresh = kernel_.labels.emplace(statement.opcode, kernel_.statements.size()).second;
      if (!fresh) unsupported("two labels named {}", statement.opcode);
      return;
    }
    if (tokens_.peek() != ";") {
      do {
        statement.operands.push_back(parse_operand());
      } while (tokens_.accept(","));
    }
    statement.text = {begin, tokens_.position()};
    if (!tokens_.accept(";")) unsupported("the operands of '{}'", statement.text);
    kernel_.statements.push_back(std::move(statement));
  }

  Tokens tokens_;
  KernelSource kernel_;
  std::vector<std::map<std::string, std::string, std::less<>>> scopes_;
  std::size_t declared_ = 0;
};

}  // namespace

std::optional<Space> space_named(std::string_view name) {
  const auto* const found = std::ranges::find(kSpaceNames, name);
  if (found == kSpaceNames.end()) return std::nullopt;
  return static_cast<Space>(found - kSpaceNames.begin());
}

std::string_view name_of(Space space) { return kSpaceNames[static_cast<std::size_t>(space)]; }

std::optional<std::uint64_t> literal(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (text.ends_with('U')) text.remove_suffix(1);
  int base = 10;
  if (text.size() > 1 && text[0] == '0') {
    if (std::string_view("xXfFdD").find(text[1]) == std::string_view::npos) return std::nullopt;
    base = 16;
    text.remove_prefix(2);
  }
  std::uint64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return negative ? -value : value;
}

// An item ends at a semicolon or a closing brace that is outside all braces.
Module::Module(std::string_view text) {
  std::size_t begin = 0;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '{') ++depth;
    if (c == '}') --depth;
    if (depth != 0 || (c != '}' && c != ';')) continue;
    add(text.substr(begin, at + 1 - begin));
    begin = at + 1;
  }
}

void Module::add(std::string_view item) {
  const char* const end = item.data() + item.size();
  const char* declaration = nullptr;
  for (Tokens tokens(item); !tokens.peek().empty();) {
    const std::string_view token = tokens.take();
    if (token == ".func") return;
    if (token == ".entry") {
      const std::string_view name = tokens.take();
      kernels_[name] = {tokens.position(), end};
      return;
    }
    if (token.starts_with('.')) {
      if (space_named(token.substr(1))) declaration = token.data();
    } else if (declaration != nullptr && !literal(token)) {
      variables_[token] = {declaration, end};
      return;
    }
  }
}

KernelSource Module::kernel(std::string_view name) const {
  const auto found = kernels_.find(name);
  if (found == kernels_.end()) fail(cudaErrorInvalidDeviceFunction, "the PTX has no such kernel");
  return KernelParser(found->second).parse();
}

std::optional<Variable> Module::variable(std::string_view name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  Tokens tokens(found->second);
  return parse_variable(tokens);
}

}  // namespace gpu_simulator
