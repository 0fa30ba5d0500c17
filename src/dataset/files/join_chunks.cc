#include "dataset/files/join_chunks.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "dataset/files/queries.h"

namespace treering {
namespace {

// Takes the chunks' values, which lie row by row, and gives them column by column.
std::vector<float> take_columns(ParsedChunks& chunks, std::vector<float> ParsedChunk::* member,
                                std::size_t columns, std::size_t rows) {
  std::vector<float> joined(columns * rows);
  std::size_t first = 0;
  for (ParsedChunk& chunk : chunks) {
    const std::vector<float> values = std::exchange(chunk.*member, {});
    const std::size_t count = chunk.count;
    for (std::size_t k = 0; k < columns; ++k) {
      for (std::size_t i = 0; i < count; ++i)
        joined[k * rows + first + i] = values[i * columns + k];
    }
    first += count;
  }
  return joined;
}

// Some files of a set may have weights, and others none.
std::vector<float> take_weights(ParsedChunks& chunks, std::size_t rows) {
  const auto unweighted = [](const ParsedChunk& chunk) { return chunk.weights.empty(); };
  if (std::ranges::all_of(chunks, unweighted)) return {};
  for (ParsedChunk& chunk : chunks) chunk.weights.resize(chunk.count, 1);
  return take_columns(chunks, &ParsedChunk::weights, 1, rows);
}

void require_one_weight_each(const Dataset& data, std::span<const Query> queries) {
  for (std::size_t i = 0; i < queries.size(); ++i) {
    const float weight = data.weight(data.query_starts[i]);
    for (std::size_t row = data.query_starts[i]; row < data.query_starts[i + 1]; ++row) {
      if (data.weight(row) == weight) continue;
      refuse(
          "{} has rows with the weights {} and {}\n  next: give all rows of a query one weight, "
          "which is the query's",
          queries[i].describe(), weight, data.weight(row));
    }
  }
}

}  // namespace

Dataset join_chunks(ParsedChunks chunks, std::uint64_t first_row, const RowForm& form,
                    const LabelRule& rule) {
  std::size_t rows = 0;
  for (const ParsedChunk& chunk : chunks) rows += chunk.count;
  Dataset data;
  data.targets = rule.interval ? 2 : std::max(form.labels, 1U);
  data.labels = take_columns(chunks, &ParsedChunk::labels, form.labels, rows);
  if (rule.interval && form.labels == 1) {
    std::vector<float>& bounds = data.labels.edit();
    bounds.resize(2 * rows);
    std::ranges::copy(std::span(bounds).first(rows), std::span(bounds).last(rows).begin());
  }
  data.base_margins = take_columns(chunks, &ParsedChunk::margins, form.margins, rows);
  data.weights = take_weights(chunks, rows);
  if (form.queries == QueryIds::kRequired) {
    const std::vector<Query> queries = find_queries(chunks);
    data.query_starts.reserve(queries.size() + 1);
    for (const Query& query : queries) data.query_starts.push_back(query.first_row);
    data.query_starts.push_back(static_cast<std::uint32_t>(rows));
    if (rule.queries) require_one_weight_each(data, queries);
  }
  for (ParsedChunk& parsed : chunks) {
    const auto chunk = std::make_shared<ParsedChunk>(std::move(parsed));
    chunk->queries = std::vector<ParsedChunk::QueryRun>();
    chunk->columns = std::vector<ParsedChunk::Column>();
    chunk->file.reset();
    data.add({first_row + data.rows(), chunk->rows(), chunk});
  }
  return data;
}

}  // namespace treering
