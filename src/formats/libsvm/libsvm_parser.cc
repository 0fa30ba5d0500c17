#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "formats/cells/cell_advice.h"
#include "formats/cells/cells.h"
#include "formats/parsers.h"

namespace treering {
namespace {

constexpr std::string_view kQid = "qid:";

bool is_space(char c) { return c == ' ' || c == '\t'; }

std::string_view to_query_id(std::string_view word) {
  word.remove_prefix(kQid.size());
  while (word.size() > 1 && word.front() == '0') word.remove_prefix(1);
  return word;
}

// Lines of the form: label[,label...] [qid:N] index:value ... [# comment]
class LibsvmParser {
 public:
  LibsvmParser(const ChunkText& chunk, const RowForm& form, const ParseRules& rules)
      : chunk_(chunk), form_(form), rules_(rules) {}

  ParsedChunk run() {
    const auto entries = static_cast<std::size_t>(std::ranges::count(chunk_.text(), ':'));
    out_.values.reserve(entries);
    out_.features.reserve(entries);
    out_.offsets.push_back(0);
    if (rules_.large_numbers != nullptr) large_ = rules_.large_numbers->start();
    for (const std::string_view line : chunk_.rows()) {
      at_ = line_ = std::to_address(line.begin());
      end_ = line_ + std::min(line.size(), line.find('#'));
      if (skip_spaces()) read_row();
    }
    if (large_) rules_.large_numbers->merge(*large_);
    return std::move(out_);
  }

 private:
  // Returns whether there is more on the line.
  bool skip_spaces() {
    while (at_ != end_ && is_space(*at_)) ++at_;
    return at_ != end_;
  }

  std::string_view word() const { return {at_, std::find_if(at_, end_, is_space)}; }

  void read_row() {
    read_labels();
    bool ascending = true;
    bool has_query = false;
    while (skip_spaces()) {
      if (*at_ == 'q' && word().starts_with(kQid)) {
        read_query(std::exchange(has_query, true));
        continue;
      }
      const bool first = out_.features.size() == out_.offsets.back();
      const std::uint32_t previous = first ? 0 : out_.features.back();
      read_entry();
      ascending = ascending && (first || previous < out_.features.back());
    }
    if (!has_query && form_.queries == QueryIds::kRequired) {
      at_ = line_;
      refuse_here("the row has no query\n  next: give each row a qid:N after its label");
    }
    if (!ascending) refuse_repeats();
    out_.offsets.push_back(out_.features.size());
    ++out_.count;
  }

  void read_labels() {
    const std::string_view whole = word();
    std::string_view text = whole;
    if (const std::size_t colon = text.find(':'); colon != std::string_view::npos) {
      if (form_.weighted_labels && !text.starts_with(kQid)) {
        read_weight(text.substr(colon + 1));
        text = text.substr(0, colon);
      } else if (!rules_.label) {
        return;  // a row to predict
      }
    }
    std::size_t count = 0;
    for (std::size_t start = 0; start <= text.size(); ++count) {
      const std::size_t end = std::min(text.find(',', start), text.size());
      read_label(text.substr(start, end - start), count);
      start = end + 1;
    }
    if (rules_.label) check_labels(count, *rules_.label);
    at_ += whole.size();
  }

  void read_label(std::string_view text, std::size_t index) {
    if (index == 1 && rules_.label && rules_.label->interval) {
      const auto bound = to_upper_bound(text, *rules_.label);
      if (!bound) refuse_here(wrong_label(text, *rules_.label));
      return out_.labels.push_back(*bound);
    }
    const auto number = to_number(text);
    if (!number && (rules_.label || index == 0)) {
      refuse_here(fmt::format("the label is {}, but must be a number", quote(text)));
    }
    if (!rules_.label) return;
    const bool minus_one = form_.signed_labels && number == -1;
    out_.minus_ones += minus_one ? 1 : 0;
    out_.labels.push_back(minus_one ? 0 : narrow(number.value()));
    if (!rules_.label->accepts(out_.labels.back())) refuse_here(wrong_label(text, *rules_.label));
  }

  void check_labels(std::size_t count, const LabelRule& rule) const {
    if (count != form_.labels) {
      refuse_here(fmt::format(
          "the row has {}, but the first training row has {}\n  next: give every row one value for "
          "each target, not a list of its classes",
          count_of(count, "label"), form_.labels));
    }
    const auto labels = std::span(out_.labels).last(count);
    if (is_reversed(labels, rule)) refuse_here(reversed_interval(labels));
  }

  void read_weight(std::string_view text) {
    float weight = 0;
    if (classify(text, weight) != CellKind::kNumber || weight < 0) refuse_here(wrong_weight(text));
    out_.weights.resize(out_.count, 1);
    out_.weights.push_back(weight);
  }

  void read_query(bool has_one) {
    const std::string_view id = to_query_id(word());
    if (form_.queries == QueryIds::kRefused) {
      refuse_here("the row has a qid, but the first row has none; give all rows one, or none");
    }
    if (form_.queries == QueryIds::kRequired) {
      if (has_one || id.empty()) refuse_here("a row must have one qid, as in qid:7");
      if (out_.queries.empty() || out_.queries.back().id != id) {
        out_.queries.push_back({std::string(id), out_.count, chunk_.offset_of(line_)});
      }
    }
    at_ += word().size();
  }

  std::from_chars_result read_index(std::uint32_t& index) const {
    const Digits digits = end_ - at_ >= 8 ? leading_digits(at_) : Digits{};
    if (digits.count == 0 || digits.count == 8) return std::from_chars(at_, end_, index);
    index = static_cast<std::uint32_t>(digits.value);
    return {at_ + digits.count, {}};
  }

  void read_entry() {
    std::uint32_t feature = 0;
    double value = 0;
    const auto [colon, error] = read_index(feature);
    const bool has_index = colon != at_ && colon != end_ && *colon == ':';
    const char* const stop = has_index ? scan_number(colon + 1, end_, value) : nullptr;
    if (stop == nullptr || (stop != end_ && !is_space(*stop))) {
      refuse_here(fmt::format("{} is not of the form index:number", quote(word())));
    }
    if (error == std::errc{} && feature < form_.first_index) {
      refuse_here(fmt::format("{} has the index 0, but indices were to start at 1", quote(word())));
    }
    feature -= form_.first_index;
    if (error != std::errc{} || feature >= kMaxFeatures) {
      refuse_here(fmt::format("the index in {} is above the limit of {}; renumber the features",
                              quote(word()), kMaxFeatures - 1));
    }
    if (std::isinf(narrow(value))) {
      refuse_here(fmt::format("{} is not finite; correct it or leave it out", quote(word())));
    }
    if (feature < rules_.types.size() && rules_.types[feature] == ColumnType::kCode &&
        !std::isnan(value) && !is_code(narrow(value))) {
      refuse_here(wrong_code({colon + 1, stop}));
    }
    if (is_large(value) && large_) large_->add(feature, value, {colon + 1, stop});
    out_.features.push_back(feature);
    out_.values.push_back(narrow(value));
    out_.width = std::max<std::size_t>(out_.width, feature + 1);
    at_ = stop;
  }

  void refuse_repeats() {
    sorted_.assign(out_.features.begin() + static_cast<std::ptrdiff_t>(out_.offsets.back()),
                   out_.features.end());
    std::ranges::sort(sorted_);
    const auto repeat = std::ranges::adjacent_find(sorted_);
    if (repeat == sorted_.end()) return;
    const std::uint32_t index = *repeat + form_.first_index;
    int seen = 0;
    for (at_ = line_; skip_spaces(); at_ += word().size()) {
      const std::size_t colon = word().find(':');
      const bool same = colon != std::string_view::npos &&
                        parse_as<std::uint32_t>(word().substr(0, colon)) == index;
      if (same && ++seen == 2) break;
    }
    refuse_here(fmt::format("the index {} appears twice; keep one", index));
  }

  [[noreturn]] void refuse_here(const std::string& problem) const {
    refuse("{}, column {}: {}", chunk_.place_of(line_), at_ - line_ + 1, problem);
  }

  const ChunkText& chunk_;
  const RowForm& form_;
  const ParseRules& rules_;
  ParsedChunk out_;
  std::optional<LargeNumbers> large_;
  const char* line_ = nullptr;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::vector<std::uint32_t> sorted_;
};

}  // namespace

ParsedChunk parse_libsvm(const ChunkText& chunk, const RowForm& form, const ParseRules& rules) {
  return LibsvmParser(chunk, form, rules).run();
}

std::string_view query_in_libsvm(std::string_view line) {
  line = line.substr(0, line.find('#'));
  line.remove_prefix(std::min(line.find(kQid), line.size()));
  if (line.empty()) return {};
  return to_query_id({line.begin(), std::ranges::find_if(line, is_space)});
}

}  // namespace treering
