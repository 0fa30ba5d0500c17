#include "data/cells.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace treering {

namespace {

// "1,5", "1,234.5", "$12.50", "45 %", and the negatives of ledgers and typesetters: "(3.5)",
// "3.5-", "−3.5"
bool is_formatted_number(std::string_view cell) {
  constexpr std::string_view kDigits = "0123456789";
  const std::size_t size = cell.size();
  for (const std::string_view mark : {"(", ")", "-", "−", "$", "€", "£", "%", "-"}) {
    if (cell.starts_with(mark)) cell = trim(cell.substr(mark.size()));
    if (cell.ends_with(mark)) cell = trim(cell.substr(0, cell.size() - mark.size()));
  }
  return cell.find_first_not_of("0123456789,.") == std::string_view::npos &&
         cell.find_first_of(kDigits) != std::string_view::npos &&
         (cell.size() < size || cell.find(',') != std::string_view::npos);
}

}  // namespace

CellKind classify(std::string_view cell, float& value) {
  static constexpr std::array<std::string_view, 10> kMissingWords = {
      "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"};
  if (std::ranges::find(kMissingWords, cell) != kMissingWords.end()) return CellKind::kEmpty;
  if (cell == "?" || cell == "None") return CellKind::kGap;
  if (const auto number = to_number(cell)) {
    value = narrow(*number);
    if (std::isnan(value)) return CellKind::kGap;
    return std::isfinite(value) ? CellKind::kNumber : CellKind::kLookalike;
  }
  return is_formatted_number(cell) ? CellKind::kLookalike : CellKind::kWord;
}

void FieldReader::skip_spaces() {
  while (at_ != end_ && *at_ != separator_ && (*at_ == ' ' || *at_ == '\t')) ++at_;
}

std::optional<std::string_view> FieldReader::next() {
  skip_spaces();
  if (at_ == end_ || *at_ != '"') {
    const std::string_view field(at_, std::find(at_, end_, separator_));
    step_over(std::to_address(field.end()));
    return trim(field);
  }
  unquoted_.clear();
  while (true) {
    const char* const closing = std::find(at_ + 1, end_, '"');
    if (closing == end_) return std::nullopt;
    unquoted_.append(at_ + 1, closing);
    at_ = closing + 1;
    if (at_ == end_ || *at_ != '"') break;
    unquoted_ += '"';
  }
  skip_spaces();
  if (at_ != end_ && *at_ != separator_) return std::nullopt;
  step_over(at_);
  return trim(unquoted_);
}

std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields;
  FieldReader reader(line, separator);
  while (reader.has_next()) {
    const auto field = reader.next();
    fields.emplace_back(field.value_or(""));
    if (!field) break;
  }
  return fields;
}

}  // namespace treering
