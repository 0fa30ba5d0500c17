#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/setting.h"
#include "formats/csv/fields.h"
#include "io/file_list.h"

namespace treering {

// The columns that are the label if the user names none.
inline constexpr std::array<std::string_view, 2> kLabelNames = {"label", "target"};

enum class Format : std::uint8_t { kGuess, kCsv, kTsv, kLibsvm, kParquet, kArrow };

// Which column is the label if the user names none.
enum class DefaultLabel : std::uint8_t {
  kRequired,  // one of kLabelNames, or the first column where there is no header
  kNamed,     // one of kLabelNames, if there is one
  kNone,
};

// What the user says about the data files. Columns are names or 0-based indices.
struct DataOptions {
  Format format = Format::kGuess;
  std::optional<bool> header;
  std::optional<std::string> label;  // one column, or several with commas between them
  std::optional<std::string> weight;
  std::optional<std::string> group;
  std::optional<std::string> base_margin;  // as `label`
  std::vector<std::string> ignore;
  std::vector<std::string> keep;  // columns whose text goes with their rows' predictions
  std::vector<std::string> categorical;

  // These override what is guessed about the text. `set` checks them.
  std::optional<char> separator;
  std::optional<Quoting> quoting;
  std::optional<char> point;
  std::optional<char> thousands;
  std::vector<std::string> missing_words;
  std::optional<std::string> encoding;  // as iconv names it
  std::optional<std::uint32_t> skip_lines;
  std::uint32_t header_lines = 1;

  HeldPipes held_pipes;

  // The rest is for files that are read before it is known whether they are trained on or scored.
  DefaultLabel default_label = DefaultLabel::kRequired;
  std::optional<float> missing;   // one more number that means a missing value
  bool keep_queries = false;      // keep libsvm's query ids, if the file has any
  bool weighted_labels = false;   // libsvm lines may start with label:weight
  std::uint32_t first_index = 0;  // the index that libsvm's first feature has

  // Checks and sets one of kTextOptions.
  void set(std::string_view name, const std::string& value);
};

// The options that must be equal on all workers.
std::vector<Setting> shared_settings(const DataOptions& options);

struct TextOption {
  std::string_view name;
  std::string_view value;
  std::string_view help;
};

inline constexpr std::array<TextOption, 8> kTextOptions = {{
    {"delimiter", "CHARACTER", "What separates fields; also tab or space (default: guessed)"},
    {"quote", "double|single|backslash|none", "How fields are quoted (default: guessed)"},
    {"decimal", "CHARACTER", "The decimal mark: a point or a comma (default: guessed)"},
    {"thousands", "CHARACTER", "What separates thousands in numbers; also space (default: none)"},
    {"missing", "WORD,...", "More words or numbers that mean a missing value"},
    {"encoding", "NAME", "As iconv names it (default: a byte-order mark's, or UTF-8)"},
    {"skip-lines", "N", "How many lines stand above the table in each file (default: guessed)"},
    {"header-lines", "N", "How many lines the header takes; the first has the names (default 1)"},
}};

}  // namespace treering
