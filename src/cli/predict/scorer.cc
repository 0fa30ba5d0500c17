#include "cli/predict/scorer.h"

#include <fmt/format.h>

#include <numeric>

#include "base/cores.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "base/transpose.h"
#include "cli/predict/result_columns.h"
#include "cli/result_text.h"
#include "dataset/files/encoder.h"
#include "dataset/marked_values.h"
#include "formats/csv/column_types.h"
#include "formats/parsers.h"
#include "formats/sniff/sniff.h"
#include "model/editing.h"
#include "model/model_file.h"
#include "model/tree_walk.h"
#include "serve/file_doubts.h"

namespace treering {
namespace {

// Bounds the memory for one thread's results, however many classes, trees or features there are.
constexpr std::size_t kValuesAtOnce = 1U << 20;
// On the CPU, SHAP values are slow enough that even a small file is worth dividing among threads.
constexpr std::size_t kExplainedAtOnce = 64;

bool is_classifier(const Model& model) {
  return model.outputs_are_classes || link_of(model.objective) == LinkFunction::kSigmoid ||
         model.objective == Objective::kLogitRaw || model.objective == Objective::kHinge;
}

// The round after the last one to use.
std::size_t end_round(const Model& model, const PredictCommand& command) {
  if (command.rounds) return *command.rounds;
  const auto noted = model.attributes.find("best_iteration");
  if (command.all_rounds || noted == model.attributes.end()) return model.rounds();
  const auto best = parse_as<std::size_t>(noted->second);
  if (best && *best < model.rounds()) return *best + 1;
  refuse("the best_iteration of {} is {}, but it has {}\n  next: add --rounds N or --rounds all",
         command.model, quote(noted->second), count_of(model.rounds(), "round"));
}

Model load_for(const PredictCommand& command) {
  Model model = load_model(command.model);
  if (command.kind == PredictionKind::kClass && !is_classifier(model)) {
    refuse("--class needs a classifier, but {} is a {} model", command.model,
           name_of(model.objective));
  }
  const std::size_t end = end_round(model, command);
  if (end == model.rounds() && command.from_round == 0) return model;
  if (end > model.rounds()) {
    refuse("--rounds is {}, but {} has only {}", end, command.model, model.rounds());
  }
  if (command.from_round > 0 && command.from_round >= end) {
    refuse("--from-round is {}, but must be below {}, where the rounds end", command.from_round,
           end);
  }
  return slice(model, command.from_round, end);
}

FileSet open_data(const PredictCommand& command, const Model& model) {
  FileSet source = sniff(command.data, command.options, model.schema.names);
  if (!source.dialect) refuse("{} has no rows", command.data);
  return source;
}

Roles find_roles(Dialect& dialect, const PredictCommand& command, const Model& model) {
  const DataOptions& options = command.options;
  reconsider_header(dialect, roles_for_prediction(dialect, options, model.schema), model.schema);
  Roles roles = roles_for_prediction(dialect, options, model.schema);
  if (options.base_margin && roles.form.margins != model.outputs()) {
    refuse("--base-margin has {}, but the model has {}; give one for each",
           count_of(roles.form.margins, "column"), count_of(model.outputs(), "output"));
  }
  if (model.schema.reading.base_margins && !options.base_margin &&
      command.kind != PredictionKind::kLeaf) {
    refuse(
        "the model was trained with base margins, so its predictions need them too\n  next: name "
        "their columns with --base-margin; columns of zeros give the sum of the trees alone");
  }
  roles.form.first_index = command.first_index.value_or(0);
  return roles;
}

// A categorical column that was empty in training has no names either, and may hold any words now.
std::vector<ColumnType> types_to_read(const Model& model) {
  std::vector<ColumnType> types = column_types(model.schema);
  const std::vector<ColumnType> where_used = types_for_model(model.schema);
  for (const std::uint32_t feature : used_features(model.trees))
    types[feature] = where_used[feature];
  return types;
}

}  // namespace

void Findings::add(const Findings& more) {
  unknown.add(more.unknown);
  swallowing_rows += more.swallowing_rows;
  changed_cells += more.changed_cells;
  has_index_zero = has_index_zero || more.has_index_zero;
  width = std::max(width, more.width);
}

Scorer::Scorer(const PredictCommand& command)
    : command_(command),
      model_(load_for(command)),
      source_(open_data(command, model_)),
      roles_(find_roles(source_.dialect.value(), command, model_)),
      order_(model_, command.kind, source_.dialect.value().layout.header),
      predictor_(model_, {.kind = command.kind, .gpus = command.gpu}),
      shape_(find_shape()) {
  check_doubtful_points(model_, doubtful_features(source_, roles_), command.data);
}

std::vector<Setting> Scorer::settings() const {
  const Bytes listing = encode(listing_of(command_.data, source_.files));
  return {
      {"files with fingerprint", fmt::format("{:016x}", checksum(listing, source_.fingerprint))},
      {"a model with sha256", sha256_hex(file_bytes(model_, "model.ubj")).substr(0, 16)}};
}

void Scorer::give_notices() const {
  const Dialect& dialect = source_.dialect.value();
  const DataOptions& options = command_.options;
  if (model_.schema.names.empty() && !dialect.container && !dialect.layout.header.empty() &&
      !options.header) {
    log_notice(fmt::format(
        "the first line of {} looks like a header and is left out; if it is a row, add --no-header",
        dialect.path));
  }
  if (dialect.layout.skipped_lines > 0 && !options.skip_lines) {
    log_notice(fmt::format("left out {} above the table in {}; --skip-lines overrides that",
                           count_of(dialect.layout.skipped_lines, "line"), dialect.path));
  }
  if (!predictor_.warning().empty()) log_notice("warning: " + predictor_.warning());
}

ResultShape Scorer::find_shape() const {
  const PredictionKind kind = command_.kind;
  ResultShape shape{.results = result_columns(model_, kind, predictor_.width(), order_),
                    .are_whole = kind == PredictionKind::kLeaf || kind == PredictionKind::kClass};
  if (kind == PredictionKind::kClass) shape.classes = model_.schema.classes;
  const Dialect& dialect = source_.dialect.value();
  for (const std::string& given : command_.options.keep) {
    if (dialect.libsvm)
      throw OptionError(
          phrase("{} is libsvm, which has no columns for {}", dialect.path, Option{"keep"}));
    const std::size_t column = find_column(dialect, {"keep"}, given);
    shape.kept.push_back(dialect.layout.header.empty() ? given : dialect.layout.header[column]);
  }
  if (!separator_for(command_.output) && dialect.container) {
    ThreadPool pool(usable_cores());
    shape.kept_types = find_kept_types(source_, shape.kept, pool);
  }
  return shape;
}

std::unique_ptr<ResultWriter> Scorer::writer(bool is_part, ByteSink out) const {
  if (const auto separator = separator_for(command_.output))
    return text_results(shape_, *separator, is_part, std::move(out));
  return parquet_results(shape_, command_.output.value(), std::move(out));
}

Findings Scorer::score(Portion portion, ResultWriter& writer, ThreadPool& pool) const {
  const std::unique_ptr<Shard> shard =
      Shard::cut(source_, portion, roles_, Match::kNeededColumns, pool);
  shard->set_memory({});
  ParseRules rules{.reading = model_.schema.reading, .may_only_score = true};
  if (!roles_.libsvm || model_.schema.has_categories()) rules.types = types_to_read(model_);
  const Encoder encoder(model_.schema);
  const std::size_t batch = 2 * pool.size();
  Findings findings;
  for (std::size_t first = 0; first < shard->size(); first += batch) {
    std::vector<std::size_t> indices(std::min(batch, shard->size() - first));
    std::iota(indices.begin(), indices.end(), first);
    std::vector<ParsedChunk> chunks(indices.size());
    std::vector<Findings> found(chunks.size());
    shard->parse(
        indices, rules, pool, [&](std::size_t index, ParsedChunk chunk, std::size_t /*thread*/) {
          found[index - first] = {.unknown = encoder.find_unknown(chunk),
                                  .swallowing_rows = chunk.swallowing_rows,
                                  .has_index_zero = std::ranges::count(chunk.features, 0U) > 0,
                                  .width = chunk.width};
          encoder.encode(chunk);
          apply_markers(chunk, model_.schema);
          chunks[index - first] = std::move(chunk);
        });
    for (const Findings& in_chunk : found) findings.add(in_chunk);
    // Lines on standard output cannot be taken back, so the checks come before them if they can.
    if (portion.of == 1) findings.unknown.check_types(model_.schema, command_.data);
    if (portion.of == 1 && first + batch >= shard->size()) check_indices(findings);
    write_results(chunks, writer, pool);
  }
  findings.changed_cells = writer.close();
  return findings;
}

void Scorer::write_results(std::span<const ParsedChunk> chunks, ResultWriter& writer,
                           ThreadPool& pool) const {
  std::size_t rows = divide_up(kValuesAtOnce, predictor_.width() + 1);
  if (is_explanation(command_.kind) && !predictor_.on_gpu())
    rows = std::min(rows, kExplainedAtOnce);
  std::vector<ScoredRows> results;
  const auto flush = [&] {
    pool.run(results.size(), [&](std::size_t i, std::size_t /*thread*/) { predict(results[i]); });
    writer.write(results, pool);
    results.clear();
  };
  for (const ParsedChunk& chunk : chunks) {
    for (std::size_t first = 0; first < chunk.count; first += rows) {
      results.push_back({&chunk, {first, std::min(first + rows, chunk.count)}});
      if (results.size() == 2 * pool.size()) flush();
    }
  }
  flush();
}

void Scorer::predict(ScoredRows& result) const {
  const auto [begin, end] = result.rows;
  Dataset data;
  data.add({0, result.chunk->rows().slice(begin, end)});
  if (const std::span<const float> margins = result.chunk->margins; !margins.empty()) {
    const std::size_t outputs = model_.outputs();
    data.base_margins =
        transposed(margins.subspan(begin * outputs, data.rows() * outputs), outputs);
  }
  result.values.resize(data.rows() * predictor_.width());
  predictor_.predict(data, result.values);
  order_.rearrange(result.values);
}

void Scorer::check_indices(const Findings& findings) const {
  if (roles_.libsvm && !command_.first_index && !findings.has_index_zero)
    check_first_index(model_, findings.width, command_.data);
}

void Scorer::conclude(const Findings& findings) const {
  findings.unknown.check_types(model_.schema, command_.data);
  check_indices(findings);
  if (findings.changed_cells > 0) {
    log_notice(
        fmt::format("changed {} that a terminal or a spreadsheet would act on: formulas get an "
                    "apostrophe, and control characters are escaped",
                    count_of(findings.changed_cells, "kept cell")));
  }
  if (findings.swallowing_rows > 0)
    log_notice(command_terms(warn_of_stray_quotes(findings.swallowing_rows, command_.data)));
  if (const std::string text = findings.unknown.warning(model_.schema, command_.data);
      !text.empty())
    log_notice(text);
}

}  // namespace treering
