#include "formats/csv/fields.h"

#include <algorithm>

#include "base/text.h"
#include "formats/cells/category_value.h"

namespace treering {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

// Finds the quote that closes a field, in the text that follows the opening quote.
std::size_t find_closing(std::string_view text, const Syntax& syntax) {
  if (syntax.quoting == Quoting::kBackslash) {
    for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2U : 1U) {
      if (text[at] == '"') return at;
    }
    return kNone;
  }
  std::size_t at = text.find(syntax.quote());
  while (at != kNone && at + 1 < text.size() && text[at + 1] == syntax.quote())
    at = text.find(syntax.quote(), at + 2);
  return at;
}

// Anywhere but at the start of a field, a quote is just a character: 5" pipe.
bool starts_field(std::string_view before, const Syntax& syntax) {
  while (!before.empty() && !syntax.separates(before.back()) && syntax.is_padding(before.back()))
    before.remove_suffix(1);
  return before.empty() || syntax.separates(before.back());
}

// Advances from inside a quoted field to the separator or line feed that follows the field.
RowEnd leave_quotes(std::string_view text, std::size_t at, const Syntax& syntax) {
  const std::string_view rest = text.substr(at);
  const std::size_t closing = find_closing(rest, syntax);
  const std::string_view inner = rest.substr(0, closing);
  if (inner.size() > kMaxMultilineFieldBytes && inner.find('\n') != kNone)
    return {RowEnd::kMalformed};
  if (closing == kNone) return {RowEnd::kNeedsMore};
  for (at += closing + 1; at < text.size(); ++at) {
    if (text[at] == '\n' || syntax.separates(text[at])) return {RowEnd::kFound, at};
    if (text[at] != '\r' && !syntax.is_padding(text[at])) return {RowEnd::kMalformed};
  }
  return {RowEnd::kNeedsMore};
}

}  // namespace

RowEnd find_row_end(std::string_view text, const Syntax& syntax, bool in_quotes) {
  std::size_t line_end = text.find('\n');
  for (std::size_t at = 0;;) {
    if (in_quotes) {
      const RowEnd field_end = leave_quotes(text, at, syntax);
      if (field_end.kind != RowEnd::kFound) return field_end;
      at = field_end.at;
      if (at > line_end) line_end = text.find('\n', at);
    }
    if (line_end == kNone) return {RowEnd::kNeedsMore};
    const std::size_t quote = syntax.quoting == Quoting::kNone
                                  ? kNone
                                  : text.substr(0, line_end).find(syntax.quote(), at);
    if (quote == kNone) return {RowEnd::kFound, line_end};
    in_quotes = starts_field(text.substr(0, quote), syntax);
    at = quote + 1;
  }
}

std::string_view FieldReader::unquote(std::string_view inner) {
  const bool backslashes = syntax_.quoting == Quoting::kBackslash;
  const char escape = backslashes ? '\\' : syntax_.quote();
  if (inner.find(escape) == kNone && inner.find('\r') == kNone) return inner;
  unquoted_.clear();
  for (std::size_t i = 0; i < inner.size(); ++i) {
    const char next = i + 1 < inner.size() ? inner[i + 1] : '\0';
    if (inner[i] == escape && (next == escape || next == syntax_.quote())) ++i;
    // Line breaks become LF, so that the value does not depend on the system that wrote the file.
    if (inner[i] == '\r' && next == '\n') continue;
    unquoted_ += inner[i] == '\r' ? '\n' : inner[i];
  }
  return unquoted_;
}

std::optional<std::string_view> FieldReader::next() {
  const auto separates = [this](char c) { return syntax_.separates(c); };
  const char* const start = at_;
  skip_padding();
  was_quoted_ = at_ != end_ && *at_ == syntax_.quote() && syntax_.quoting != Quoting::kNone;
  if (!was_quoted_) {
    with_padding_ = {syntax_.aligned ? at_ : start, std::find_if(at_, end_, separates)};
    step_over(std::to_address(with_padding_.end()));
    return without_padding(with_padding_);
  }
  const std::string_view rest(at_ + 1, end_);
  const std::size_t closing = find_closing(rest, syntax_);
  if (closing == kNone) return std::nullopt;
  const char* const after = at_ + closing + 2;
  const char* const separator = std::find_if(after, end_, separates);
  if (!trim({after, separator}).empty()) return std::nullopt;
  step_over(separator);
  with_padding_ = unquote(rest.substr(0, closing));
  return without_padding(with_padding_);
}

std::vector<std::string> split_fields(std::string_view row, const Syntax& syntax) {
  std::vector<std::string> fields;
  FieldReader reader(row, syntax);
  while (reader.has_next() && fields.size() <= kMaxColumns) {
    const auto field = reader.next();
    fields.emplace_back(field.value_or(""));
    if (!field) break;
  }
  return fields;
}

}  // namespace treering
