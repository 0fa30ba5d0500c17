// Random tables in random dialects, cut at random bytes.

#include <fmt/format.h>
#include <zlib.h>

#include <numeric>
#include <random>

#include "base/encoding.h"
#include "dataset/files/shard.h"
#include "formats/csv/row_finder.h"
#include "formats/sniff/sniff.h"
#include "support.h"

namespace treering {
namespace {

using Cells = std::vector<std::string>;

class Writer {
 public:
  explicit Writer(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t bound) { return random_() % bound; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // Made of all that could be taken for syntax. No such word is a number, or has spaces at its
  // ends.
  std::string word() {
    std::string text = below(2) == 0 ? "w" : "";
    for (std::size_t n = below(5); n > 0; --n)
      text += pick({",", ";", "|", "\"", "\n", "é", "a b", "\n\n"});
    return text.empty() ? "w" : text;
  }

  static std::string field(const std::string& cell, char separator, bool quote_all) {
    if (!quote_all && cell.find_first_of(std::string{separator, '"', '\n'}) == std::string::npos)
      return cell;
    std::string quoted = "\"";
    for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
  }

 private:
  std::mt19937 random_;
};

std::string encode_as(int encoding, const std::string& utf8) {
  if (encoding < 2) return encoding == 0 ? utf8 : std::string(kByteOrderMark) + utf8;
  return convert(std::string(kByteOrderMark) + utf8, "UTF-8",
                 encoding == 2 ? "UTF-16BE" : "UTF-16LE")
      .text;
}

void write_packed(const std::string& path, const std::string& bytes) {
  gzFile file = gzopen(path.c_str(), "wb1");
  gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
  ASSERT_EQ(gzclose(file), Z_OK);
}

struct Row {
  float label = 0;
  std::string word;
  std::optional<float> number;

  bool operator==(const Row&) const = default;
};

// Adds to `rows`. All files of a set have one separator and one decimal mark.
std::string random_part(Writer& writer, char separator, char point, std::vector<Row>& rows) {
  const bool first = rows.empty();
  const std::string line_end = writer.pick({"\n", "\r\n", "\r"});
  const bool quote_all = writer.below(4) == 0;
  const bool reversed = !first && writer.below(2) == 0;
  const std::string gap = separator == ' ' ? "NA" : writer.pick({"", "NA", "?"});
  const std::string joint = separator == ' ' || writer.below(4) > 0
                                ? std::string{separator}
                                : std::string{' ', separator, ' '};
  auto text =
      writer.pick<std::string>({"", "", "# a \"note" + line_end, "Title" + line_end + line_end});
  const auto add = [&](Cells cells) {
    if (reversed) std::ranges::reverse(cells);
    for (std::string& cell : cells) cell = Writer::field(cell, separator, quote_all);
    text += fmt::format("{}{}", fmt::join(cells, joint), line_end);
    if (writer.below(9) == 0) text += line_end;
  };
  add({"label", "word", "number"});
  for (std::size_t n = (first ? 3 : 0) + writer.below(40); n > 0; --n) {
    Row row{static_cast<float>(rows.size()), writer.word()};
    if (writer.below(5) > 0) row.number = static_cast<float>(writer.below(400)) / 4 - 50;
    std::string number = row.number ? fmt::format("{:.2f}", *row.number) : gap;
    std::ranges::replace(number, '.', point);
    add({std::to_string(rows.size()), row.word, number});
    rows.push_back(row);
  }
  if (writer.below(2) == 0) text.resize(text.size() - line_end.size());
  return text;
}

std::vector<Row> write_parts(Writer& writer, const TemporaryFolder& folder) {
  const char separator = writer.pick({',', ';', '\t', '|', ' '});
  const char point = writer.pick({'.', ','});
  std::vector<Row> rows;
  for (std::size_t file = 0, files = 1 + writer.below(3); file < files; ++file) {
    const std::string text = random_part(writer, separator, point, rows);
    const std::string name = fmt::format("part-{}", file);
    const std::string bytes = encode_as(writer.pick({0, 1, 2, 3}), text);
    if (writer.below(3) == 0) {
      write_packed(folder.path(name), bytes);
    } else {
      folder.write(name, bytes);
    }
  }
  folder.write("_SUCCESS", "not data");
  return rows;
}

std::vector<Row> read_parts(const FileSet& source, std::size_t parts) {
  const Roles roles = roles_for_training(source.dialect.value(), {}, {}, std::nullopt);
  const ParseRules rules{{ColumnType::kText, ColumnType::kPlain, ColumnType::kNumber}, LabelRule{}};
  ThreadPool pool(1);
  std::vector<Row> rows;
  for (std::size_t part = 0; part < parts; ++part) {
    const auto shard =
        Shard::cut(source, {{part, part + 1}, parts}, roles, Match::kSameColumns, pool);
    std::vector<std::size_t> all(shard->size());
    std::iota(all.begin(), all.end(), 0);
    shard->parse(all, rules, pool, [&](std::size_t, const ParsedChunk& chunk, std::size_t) {
      for (std::size_t row = 0; row < chunk.count; ++row) {
        const float number = chunk.values[2 * row + 1];
        rows.push_back({chunk.labels[row],
                        chunk.columns[0].words.at(static_cast<std::size_t>(chunk.values[2 * row])),
                        std::isnan(number) ? std::nullopt : std::optional(number)});
      }
    });
  }
  return rows;
}

TEST(Reader, GetsEveryRowOnceInAnyDialect) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    Writer writer(seed);
    const TemporaryFolder folder;
    const std::vector<Row> expected = write_parts(writer, folder);
    const FileSet source = sniff(folder.path(seed % 2 == 0 ? "" : "*"), {});
    ASSERT_TRUE(read_parts(source, 1 + writer.below(30)) == expected);
  }
}

// Each range is read with no knowledge of the others.
Cells rows_between(const DataFile& file, const Syntax& syntax, std::vector<std::size_t> cuts) {
  cuts.insert(cuts.end(), {0, file->size()});
  std::ranges::sort(cuts);
  Cells rows;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    const ChunkText chunk = RowFinder(file, syntax, 0).read({cuts[i - 1], cuts[i]});
    for (const std::string_view row : chunk.rows()) rows.emplace_back(row);
  }
  return rows;
}

// Rows of one or two kinds of field, whose quotes could be read as opening or as closing.
Cells ambiguous_rows(Writer& writer) {
  const Cells kinds = {
      "\",\"", "\"\n\"", "\"\"", "x", "5\" x", "\"\n,\"\"\n\"", std::string(300, 'y')};
  const Cells used = {kinds[writer.below(kinds.size())], kinds[writer.below(kinds.size())]};
  Cells rows(1 + writer.below(200));
  for (std::string& row : rows) {
    row = used[writer.below(2)];
    while (writer.below(2) == 0) row += "," + used[writer.below(2)];
  }
  return rows;
}

TEST(RowScanner, DeducesTheTrueStartOrNone) {
  std::size_t deduced = 0;
  for (unsigned seed = 0; seed < 600; ++seed) {
    Writer writer(seed);
    std::string text;
    std::set<std::size_t> starts = {0};
    for (const std::string& row : ambiguous_rows(writer))
      starts.insert((text += row + "\n").size());
    for (int i = 0; i < 20; ++i) {
      const std::size_t begin = writer.below(text.size());
      const std::string_view window = std::string_view(text).substr(begin);
      const std::size_t wanted = writer.below(window.size());
      const auto start = RowScanner{window, {}, true}.deduce_start(wanted);
      if (!start) continue;
      ASSERT_EQ(begin + *start, *starts.lower_bound(begin + wanted)) << seed;
      ++deduced;
    }
  }
  EXPECT_GT(deduced, 6000U);
}

// Repeats the rows up to `bytes`, and reads them in a few ranges. The last starts near the end.
bool is_read_in_ranges(const Cells& rows, std::size_t bytes, Writer& writer) {
  Cells expected;
  std::string text;
  while (text.size() < bytes) text += expected.emplace_back(rows[writer.below(rows.size())]) + "\n";
  const TemporaryFolder folder;
  folder.write("rows", text);
  const DataFile file = list_files(folder.path("rows"), {})[0];
  return rows_between(file, {}, {writer.below(bytes), bytes - writer.below(1000)}) == expected;
}

TEST(Reader, FindsRowsWhereQuotesCouldOpenOrClose) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    Writer writer(seed);
    ASSERT_TRUE(is_read_in_ranges(ambiguous_rows(writer), 2 * kMaxMultilineFieldBytes, writer))
        << seed;
  }
}

// No stretch of this file shows whether a quote opens or closes, however far the reader looks back.
TEST(Reader, ReadsFromTheTopWhereEveryQuotedFieldIsASeparator) {
  const std::string row = fmt::format("{}", fmt::join(Cells(100, "\",\""), ","));
  Writer writer(1);
  EXPECT_TRUE(is_read_in_ranges({row}, 19 * kMaxMultilineFieldBytes, writer));
}

TEST(Reader, StartsAnywhereInALargePackedFile) {
  Writer writer(1);
  Cells expected;
  std::string text;
  while (text.size() < 7'000'000) {
    expected.push_back(fmt::format("{},{}", text.size(), Writer::field(writer.word(), ',', false)));
    if (writer.below(50'000) == 0) expected.back().append(1'500'000, ',');
    text += expected.back() + "\r\n";
  }
  const TemporaryFolder folder;
  write_packed(folder.path("rows"), encode_as(3, text));
  std::vector<std::size_t> cuts(6);
  for (std::size_t& cut : cuts) cut = 100 + writer.below(text.size() - 100);
  expected[0].insert(0, kByteOrderMark);
  EXPECT_TRUE(rows_between(list_files(folder.path("rows"), {})[0], {}, cuts) == expected);
}

}  // namespace
}  // namespace treering
