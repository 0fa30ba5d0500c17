// Writes a line of text for each row.

#include <fmt/compile.h>
#include <fmt/format.h>

#include <atomic>

#include "base/log.h"
#include "base/text.h"
#include "cli/predict/result_writer.h"
#include "cli/result_text.h"

namespace treering {
namespace {

class TextResults final : public ResultWriter {
 public:
  TextResults(ResultShape shape, char separator, bool is_part, ByteSink out)
      : shape_(std::move(shape)), separator_(separator), out_(std::move(out)) {
    std::vector<std::string> changed;
    for (std::string& name : shape_.classes) {
      const std::string cell = inert_cell(name);
      if (cell != name) changed.push_back(cell);
      name = csv_field(cell);
    }
    if (is_part) return;
    if (!changed.empty())
      log_notice("classes that a terminal or a spreadsheet would act on are written as " +
                 quote_list(changed));
    if (shape_.kept.empty()) return;
    std::string header;
    for (const std::string& name : shape_.names()) add_text(name, header);
    header.back() = '\n';
    out_(header);
  }

  void write(std::span<const ScoredRows> results, ThreadPool& pool) override {
    std::vector<std::string> texts(results.size());
    pool.run(texts.size(),
             [&](std::size_t i, std::size_t /*thread*/) { texts[i] = lines_for(results[i]); });
    for (const std::string& text : texts) out_(text);
  }

  void append(const DataFile& part) override {
    constexpr std::uint64_t kBlockBytes = 1U << 20;
    std::string block;
    for (std::uint64_t at = 0; at < part->stored_size(); at += block.size()) {
      block.resize(std::min(kBlockBytes, part->stored_size() - at));
      part->read_stored(at, block);
      out_(block);
    }
  }

  std::uint64_t close() override { return changed_cells_; }

 private:
  std::string lines_for(const ScoredRows& result) {
    const std::size_t width = shape_.results.size();
    const std::vector<std::string> starts = kept_cells(*result.chunk, result.rows);
    std::string lines;
    for (std::size_t row = 0; row < result.rows.size(); ++row) {
      if (!starts.empty()) lines += starts[row];
      for (std::size_t k = 0; k < width; ++k) {
        if (k > 0) lines += separator_;
        add_value(result.values[row * width + k], lines);
      }
      lines += '\n';
    }
    return lines;
  }

  // Returns the start of each line, or nothing if no column is kept.
  std::vector<std::string> kept_cells(const ParsedChunk& chunk, Range rows) {
    const std::size_t width = shape_.kept.size();
    std::vector<std::string> starts(width > 0 ? rows.size() : 0);
    std::string scratch;
    for (std::size_t i = 0; i < width; ++i) {
      if (!chunk.is_typed) {
        for (std::size_t row = 0; row < rows.size(); ++row)
          add_text(chunk.kept[(rows.begin + row) * width + i], starts[row]);
        continue;
      }
      auto start = starts.begin();
      for_each_piece(chunk.kept_arrays[i], rows, [&](const KeptCells& cells, Range its_rows) {
        for (std::size_t row = its_rows.begin; row < its_rows.end; ++row) {
          std::optional<std::string_view> cell = cells.constant;
          if (cells.array && !cells.array->column.is_null(row))
            cell = cells.array->column.text(row, scratch);
          add_text(std::string(cell.value_or("")), *start++);
        }
      });
    }
    return starts;
  }

  // Adds a separator too.
  void add_text(const std::string& text, std::string& lines) {
    const std::string cell = inert_id(text);
    if (cell != text) ++changed_cells_;
    lines += csv_field(cell);
    lines += separator_;
  }

  void add_value(float value, std::string& lines) const {
    if (!shape_.classes.empty() && static_cast<std::size_t>(value) < shape_.classes.size()) {
      lines += shape_.classes[static_cast<std::size_t>(value)];
      return;
    }
    std::array<char, 32> digits{};
    lines.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
  }

  ResultShape shape_;  // with the classes as they are written
  char separator_;
  ByteSink out_;
  std::atomic<std::uint64_t> changed_cells_ = 0;
};

}  // namespace

std::unique_ptr<ResultWriter> text_results(ResultShape shape, char separator, bool is_part,
                                           ByteSink out) {
  return std::make_unique<TextResults>(std::move(shape), separator, is_part, std::move(out));
}

}  // namespace treering
