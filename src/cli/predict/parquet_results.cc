// Writes Parquet. A column that is kept from Parquet or Arrow IPC keeps its type.

#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "cli/predict/result_writer.h"
#include "io/arrow_module.h"

namespace treering {
namespace {

OutputColumn::Slice slice_of(const ArrowColumn& column) {
  return {&column.type(), &column.array(), column.first_row(), column.size()};
}

class ParquetResults final : public ResultWriter {
 public:
  ParquetResults(ResultShape shape, std::string path, ByteSink out)
      : shape_(std::move(shape)), path_(std::move(path)) {
    const auto& tables =
        *static_cast<const ArrowTables*>(load_arrow_module("tables", path_ + " would be Parquet"));
    writer_ = tables.parquet_writer(shape_.names(), failure_->watching(std::move(out)));
    for (std::size_t i = 0; i < shape_.kept_types.size(); ++i) {
      for (const auto& type : shape_.kept_types[i]) guarded([&] { writer_->allow_type(i, *type); });
    }
  }

  void write(std::span<const ScoredRows> results, ThreadPool& /*pool*/) override {
    for (const ScoredRows& result : results) write_batch(columns_of(result));
  }

  void append(const DataFile& part) override {
    constexpr std::size_t kValuesAtOnce = 1U << 20;
    const ColumnarFile file(part, Container::kParquet);
    RowGroups::Request request{.fields = std::vector<int>(file.fields()),
                               .batch_rows = kValuesAtOnce / file.fields() + 1};
    std::iota(request.fields.begin(), request.fields.end(), 0);
    for (; request.group < file.groups(); ++request.group) {
      ColumnarFile::Cursor cursor(file, request);
      for (auto [row, end] = file.rows_of(request.group); row < end; row = cursor.position()) {
        std::vector<OutputColumn> columns(file.fields(), {OutputColumn::kSlices});
        const std::vector<HeldColumn> batches =
            cursor.take({row, std::min(end, row + request.batch_rows)});
        for (const HeldColumn& batch : batches) {
          for (std::size_t i = 0; i < columns.size(); ++i)
            columns[i].slices.push_back(slice_of(batch.column.field(i)));
        }
        write_batch(columns);
      }
    }
  }

  std::uint64_t close() override {
    const ParsedChunk none;
    if (is_empty_) write_batch(columns_of({&none}));  // which gives the columns their types
    guarded([&] { writer_->close(); });
    return 0;
  }

 private:
  static OutputColumn typed_column(std::span<const KeptCells> pieces, Range rows) {
    OutputColumn column{OutputColumn::kSlices};
    for_each_piece(pieces, rows, [&](const KeptCells& cells, Range its_rows) {
      if (cells.array)
        return column.slices.push_back(slice_of(cells.array->column.slice(its_rows)));
      column.kind = OutputColumn::kTexts;
      column.texts.insert(column.texts.end(), its_rows.size(), cells.constant);
    });
    return column;
  }

  std::vector<OutputColumn> columns_of(const ScoredRows& result) const {
    const ParsedChunk& chunk = *result.chunk;
    std::vector<OutputColumn> columns;
    for (std::size_t i = 0; i < shape_.kept.size(); ++i) {
      OutputColumn& column =
          columns.emplace_back(chunk.is_typed ? typed_column(chunk.kept_arrays[i], result.rows)
                                              : OutputColumn{OutputColumn::kTexts});
      for (std::size_t row = result.rows.begin; !chunk.is_typed && row < result.rows.end; ++row) {
        const std::string_view cell = chunk.kept[row * shape_.kept.size() + i];
        column.texts.push_back(cell.empty() ? std::nullopt : std::optional(cell));
      }
    }
    const std::size_t width = shape_.results.size();
    for (std::size_t k = 0; k < width; ++k) {
      OutputColumn& column = columns.emplace_back(shape_.are_whole ? OutputColumn::kWholeNumbers
                                                                   : OutputColumn::kNumbers);
      column.numbers.reserve(result.rows.size());
      for (std::size_t row = 0; row < result.rows.size(); ++row)
        column.numbers.push_back(result.values[row * width + k]);
      if (shape_.classes.empty()) continue;
      column.kind = OutputColumn::kTexts;
      for (const float code : column.numbers)
        column.texts.emplace_back(shape_.classes.at(static_cast<std::size_t>(code)));
    }
    return columns;
  }

  void write_batch(std::span<const OutputColumn> columns) {
    is_empty_ = false;
    guarded([&] { writer_->write(columns); });
  }

  template <class Call>
  void guarded(Call call) {
    try {
      call();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      failure_->rethrow();
      refuse("cannot write {} as Parquet: {}", path_, printable(error.what()));
    }
  }

  ResultShape shape_;
  std::string path_;
  std::shared_ptr<CallbackFailure> failure_ = std::make_shared<CallbackFailure>();
  std::unique_ptr<ParquetWriter> writer_;
  bool is_empty_ = true;
};

}  // namespace

std::unique_ptr<ResultWriter> parquet_results(ResultShape shape, const std::string& path,
                                              ByteSink out) {
  return std::make_unique<ParquetResults>(std::move(shape), path, std::move(out));
}

}  // namespace treering
