#include "dataset/files/shard_reader.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "dataset/files/queries.h"
#include "dataset/marked_values.h"
#include "formats/csv/column_types.h"
#include "formats/sniff/sniff.h"

namespace treering {
namespace {

std::uint64_t missing_cells(const ParsedChunk& chunk) {
  if (!chunk.offsets.empty()) return 0;
  std::uint64_t missing = 0;
  for (const auto& [read_as, counts, words] : std::span(chunk.columns).first(chunk.width)) {
    if (read_as == ColumnType::kCode) continue;
    missing += chunk.count - counts.filled() + (is_text(read_as) ? 0 : counts.gaps);
  }
  return missing;
}

bool has_words(const ParsedChunk& chunk) {
  return chunk.offsets.empty() &&
         std::ranges::any_of(std::span(chunk.columns).first(chunk.width),
                             [](const auto& column) { return !column.words.empty(); });
}

bool already_meets(const ParsedChunk::Column& column, ColumnType wanted) {
  const auto& [read_as, counts, words] = column;
  if (wanted == read_as || wanted == ColumnType::kUnknown) return true;
  if (read_as == ColumnType::kPlain) return wanted == ColumnType::kNumber;
  if (read_as != ColumnType::kUnknown) return false;
  if (wanted == ColumnType::kText) return counts.numbers + counts.dates + counts.gaps == 0;
  const TimeKind time = time_of(wanted);
  if (time == TimeKind::kNone ? counts.dates > 0 : counts.numbers > 0) return false;
  if (counts.clocks != (time == TimeKind::kClock ? counts.dates : 0)) return false;
  return words.empty();
}

bool already_meets(const ParsedChunk& chunk, const ParseRules& rules) {
  for (std::size_t i = 0; i < chunk.columns.size(); ++i) {
    if (!already_meets(chunk.columns[i], rules.types[i])) return false;
  }
  return true;
}

// Takes the chunks' values, which lie row by row, and gives them column by column.
std::vector<float> take_columns(ParsedChunks& chunks, std::vector<float> ParsedChunk::* member,
                                std::size_t columns, std::size_t rows) {
  std::vector<float> joined(columns * rows);
  std::size_t first = 0;
  for (ParsedChunk& chunk : chunks) {
    const std::vector<float> values = std::exchange(chunk.*member, {});
    for (std::size_t k = 0; k < columns; ++k) {
      for (std::size_t i = 0; i < chunk.count; ++i)
        joined[k * rows + first + i] = values[i * columns + k];
    }
    first += chunk.count;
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

void ShardReader::open(std::span<const FileListing> listings) {
  const DataOptions& options = request_.options;
  for (std::size_t i = sets_.size(); i < request_.sets.size(); ++i) {
    std::vector<std::string> known;
    if (i > 0) known = files(0).dialect.value_or(Dialect{}).layout.header;
    if (known.empty() && request_.known) known = request_.known->names;
    const std::string& path = request_.sets[i].path;
    std::vector<DataFile> found =
        i < listings.size() && listings[i].pattern == path
            ? list_files_again(listings[i], options.encoding, options.held_pipes)
            : list_files(path, options.encoding, options.held_pipes);
    const std::string scratch = request_.memory.folder();
    for (const DataFile& file : found) file->spool_in(scratch);
    sets_.push_back({sniff(path, std::move(found), options, known)});
    // A set whose own rows do not show the decimal mark takes the training set's.
    const std::optional<Dialect>& training = files(0).dialect;
    std::optional<Dialect>& own = sets_[i].files.dialect;
    if (training && own && own->point_is_doubtful &&
        own->syntax.separator == training->syntax.separator)
      own->spelling.point = training->spelling.point;
  }
}

void ShardReader::forget_rows() {
  large_numbers_.emplace();
  for (Set& set : sets_) {
    set.shard.reset();
    set.chunks.clear();
    set.parked.reset();
  }
}

ParseRules ShardReader::open_rules(const Roles& roles) const {
  return {.label = roles.form.labels > 0 ? std::optional(request_.label) : std::nullopt,
          .may_only_score = !request_.is_training_set_first};
}

ParseRules ShardReader::rules_for(const Roles& roles, const Schema& schema) const {
  ParseRules rules = open_rules(roles);
  rules.classes = schema.classes;
  rules.reading = schema.reading;
  if (!roles.libsvm || schema.has_categories())
    rules.types = request_.known ? types_for_model(schema) : column_types(schema);
  if (!roles.libsvm && !schema.classes.empty() &&
      (roles.form.labels > 1 || !request_.label.may_be_text)) {
    throw OptionError(phrase(
        "the model's labels are the classes {}, so it needs one {} and a classifier's objective",
        quote_list(schema.classes), Option{"label"}));
  }
  return rules;
}

void ShardReader::parse(std::size_t set, const Roles& roles, ParseRules rules) {
  Set& own = sets_[set];
  if (!own.shard) own.shard = Shard::cut(own.files, portion_, roles, match_for(set), pool_);
  Shard& shard = *own.shard;
  shard.set_memory(request_.memory);
  if (set == 0) rules.large_numbers = &large_numbers_.value();
  if (own.chunks.empty()) {
    own.parked = std::make_unique<ParkedValues>(shard.size(), pool_.size(), request_.memory,
                                                set == 0 && request_.is_training_set_first);
  }
  own.chunks.resize(shard.size());
  std::vector<std::size_t> wanted;
  for (std::size_t i = 0; i < shard.size(); ++i) {
    if (!own.chunks[i].file || !already_meets(own.chunks[i], rules)) wanted.push_back(i);
  }
  std::atomic<std::size_t> done = shard.size() - wanted.size();
  shard.parse(wanted, rules, pool_, [&](std::size_t i, ParsedChunk parsed, std::size_t thread) {
    own.parked->park(i, parsed, thread);
    own.chunks[i] = std::move(parsed);
    const double fraction = static_cast<double>(++done) / static_cast<double>(shard.size());
    if (request_.on_progress) request_.on_progress(request_.sets[set].name, fraction);
  });
}

std::vector<ShardSummary> ShardReader::parse_all(const Roles& roles, const Schema& schema) {
  const ParseRules rules = rules_for(roles, schema);
  std::vector<ShardSummary> summaries(sets_.size());
  for (std::size_t set = 0; set < sets_.size(); ++set) {
    auto& dialect = sets_[set].files.dialect;
    if (dialect && roles.names.empty()) reconsider_header(*dialect, roles, schema);
    parse(set, roles, rules);
    ShardSummary& summary = summaries[set];
    for (const ParsedChunk& chunk : chunks(set)) {
      summary.chunks.push_back(
          {sets_[set].shard->chunk(summary.chunks.size()), chunk.count, chunk.checksum});
      summary.rows += chunk.count;
      summary.swallowing_rows += chunk.swallowing_rows;
      summary.missing += missing_cells(chunk);
      summary.checksum = checksum(std::as_bytes(std::span(&chunk.checksum, 1)), summary.checksum);
    }
    check_row_count(summary.rows);
    if (set == 0) summary.large_numbers = large_numbers_.value().sample();
  }
  return summaries;
}

UnknownCategories ShardReader::find_unknown(std::size_t set, const Encoder& encoder) const {
  UnknownCategories unknown;
  for (std::size_t i = 0; i < chunks(set).size(); ++i) {
    if (!has_words(chunks(set)[i])) continue;
    ParsedChunk whole = chunks(set)[i];
    sets_[set].parked->restore(i, whole);
    unknown.add(encoder.find_unknown(whole));
  }
  return unknown;
}

void ShardReader::parse_again(std::size_t set, std::span<const ChunkSummary> wanted,
                              const Roles& roles, const Schema& schema) {
  Set& own = sets_[set];
  if (own.files.dialect && roles.names.empty())
    reconsider_header(*own.files.dialect, roles, schema);
  std::vector<Chunk> chunks(wanted.size());
  std::ranges::transform(wanted, chunks.begin(), &ChunkSummary::chunk);
  own.chunks.clear();
  own.shard = Shard::of_chunks(own.files, std::move(chunks), roles, match_for(set));
  parse(set, roles, rules_for(roles, schema));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (own.chunks[i].checksum == wanted[i].checksum && own.chunks[i].count == wanted[i].rows)
      continue;
    own.chunks.clear();
    refuse("{} has other rows than the job started with{}",
           own.files.files[wanted[i].chunk.file]->name(), kLeaveUnchanged);
  }
}

Dataset ShardReader::take_rows(std::size_t set, const RowForm& form, const Schema& schema,
                               std::uint64_t first_row) {
  const LabelRule& rule = request_.label;
  const Encoder encoder(schema);
  ParsedChunks taken = std::exchange(sets_[set].chunks, {});
  const std::unique_ptr<ParkedValues> parked = std::move(sets_[set].parked);
  const bool recodes = schema.has_categories() || schema.reading.missing != Markers{};
  pool_.run(taken.size(), [&](std::size_t i, std::size_t thread) {
    if (!recodes && !has_words(taken[i])) return encoder.encode_labels(taken[i]);
    parked->restore(i, taken[i]);
    encoder.encode(taken[i]);
    apply_markers(taken[i], schema);
    parked->park_again(i, taken[i], thread);
  });
  std::size_t rows = 0;
  for (const ParsedChunk& chunk : taken) rows += chunk.count;
  Dataset data;
  data.name = request_.sets[set].name;
  data.targets = rule.interval ? 2 : std::max(form.labels, 1U);
  data.labels = take_columns(taken, &ParsedChunk::labels, form.labels, rows);
  if (rule.interval && form.labels == 1) {
    std::vector<float>& bounds = data.labels.edit();
    bounds.resize(2 * rows);
    std::ranges::copy(std::span(bounds).first(rows), std::span(bounds).last(rows).begin());
  }
  data.base_margins = take_columns(taken, &ParsedChunk::margins, form.margins, rows);
  data.weights = take_weights(taken, rows);
  if (form.queries == QueryIds::kRequired) {
    const std::vector<Query> queries = find_queries(taken);
    data.query_starts.reserve(queries.size() + 1);
    for (const Query& query : queries) data.query_starts.push_back(query.first_row);
    data.query_starts.push_back(static_cast<std::uint32_t>(rows));
    if (rule.queries) require_one_weight_each(data, queries);
  }
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (Piece piece = parked->piece(i); piece.reader) {
      piece.first_row = first_row + data.rows();
      if (piece.sparse()) piece.rows.width = schema.features;
      data.add(std::move(piece));
      continue;
    }
    const auto chunk = std::make_shared<ParsedChunk>(std::move(taken[i]));
    chunk->queries = std::vector<ParsedChunk::QueryRun>();
    chunk->columns = std::vector<ParsedChunk::Column>();
    chunk->typed.clear();
    chunk->file.reset();
    data.add({first_row + data.rows(), chunk->rows(), chunk});
  }
  return data;
}

}  // namespace treering
