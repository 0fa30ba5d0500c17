#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "data/cells.h"
#include "data/parsers.h"

namespace treering {
namespace {

// Lines of the form: label [qid:N] index:value ... [# comment]
class LibsvmParser {
 public:
  LibsvmParser(const ChunkText& chunk, const ParseRules& rules) : chunk_(chunk), rules_(rules) {}

  ParsedChunk run() {
    std::string_view rest = chunk_.text();
    const auto entries = static_cast<std::size_t>(std::ranges::count(rest, ':'));
    out_.values.reserve(entries);
    out_.features.reserve(entries);
    out_.offsets.push_back(0);
    while (!rest.empty()) {
      const std::string_view line = take_line(rest);
      at_ = line_ = std::to_address(line.begin());
      end_ = line_ + std::min(line.size(), line.find('#'));
      if (skip_spaces()) read_row();
    }
    return std::move(out_);
  }

 private:
  static bool is_space(char c) { return c == ' ' || c == '\t'; }

  // Returns whether there is more on the line.
  bool skip_spaces() {
    while (at_ != end_ && is_space(*at_)) ++at_;
    return at_ != end_;
  }

  std::string_view word() const { return {at_, std::find_if(at_, end_, is_space)}; }

  void read_row() {
    read_label();
    bool ascending = true;
    while (skip_spaces()) {
      if (*at_ == 'q' && word().starts_with("qid:")) {
        at_ += word().size();
        continue;
      }
      const bool first = out_.features.size() == out_.offsets.back();
      const std::uint32_t previous = first ? 0 : out_.features.back();
      read_entry();
      ascending = ascending && (first || previous < out_.features.back());
    }
    if (!ascending) refuse_repeats();
    out_.offsets.push_back(out_.features.size());
    ++out_.count;
  }

  void read_label() {
    const std::string_view text = word();
    if (!rules_.label && text.find(':') != std::string_view::npos) return;  // a row to predict
    const auto number = to_number(text);
    if (!number) refuse_here(fmt::format("the label is {}, but must be a number", quote(text)));
    if (rules_.label) {
      if (!rules_.label->accepts(narrow(*number))) {
        refuse_here(
            fmt::format("the label is {}, but must be {}", quote(text), rules_.label->description));
      }
      out_.labels.push_back(narrow(*number));
    }
    at_ += text.size();
  }

  void read_entry() {
    std::uint32_t feature = 0;
    double value = 0;
    const auto [colon, error] = std::from_chars(at_, end_, feature);
    const bool has_index = colon != at_ && colon != end_ && *colon == ':';
    const char* const stop = has_index ? scan_number(colon + 1, end_, value) : nullptr;
    if (stop == nullptr || (stop != end_ && !is_space(*stop))) {
      refuse_here(fmt::format("{} is not of the form index:number", quote(word())));
    }
    if (error != std::errc{} || feature >= kMaxFeatures) {
      refuse_here(fmt::format("the index in {} is above the limit of {}; renumber the features",
                              quote(word()), kMaxFeatures - 1));
    }
    if (std::isinf(narrow(value))) {
      refuse_here(fmt::format("{} is not finite; correct it or leave it out", quote(word())));
    }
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
    int seen = 0;
    for (at_ = line_; skip_spaces(); at_ += word().size()) {
      const std::size_t colon = word().find(':');
      const bool same = colon != std::string_view::npos &&
                        parse_as<std::uint32_t>(word().substr(0, colon)) == *repeat;
      if (same && ++seen == 2) break;
    }
    refuse_here(fmt::format("the index {} appears twice; keep one", *repeat));
  }

  [[noreturn]] void refuse_here(const std::string& problem) const {
    refuse("{}, column {}: {}", chunk_.place_of(line_), at_ - line_ + 1, problem);
  }

  const ChunkText& chunk_;
  const ParseRules& rules_;
  ParsedChunk out_;
  const char* line_ = nullptr;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::vector<std::uint32_t> sorted_;
};

}  // namespace

ParsedChunk parse_libsvm(const ChunkText& chunk, const ParseRules& rules) {
  return LibsvmParser(chunk, rules).run();
}

}  // namespace treering
