#include "serve/predict.h"

#include <fmt/format.h>

#include <atomic>
#include <set>

#include "base/cores.h"
#include "base/log.h"
#include "base/text.h"
#include "base/transpose.h"
#include "cli/commands.h"
#include "cli/result_columns.h"
#include "cli/result_text.h"
#include "dataset/files/encoder.h"
#include "dataset/files/shard.h"
#include "dataset/marked_values.h"
#include "formats/csv/column_types.h"
#include "formats/parsers.h"
#include "io/file.h"
#include "io/file_list.h"
#include "model/editing.h"
#include "model/model_file.h"
#include "model/tree_walk.h"
#include "serve/explanation_order.h"
#include "serve/file_doubts.h"

namespace treering {
namespace {

// Bounds the memory for one thread's results, however many classes, trees or features there are.
constexpr std::size_t kValuesAtOnce = 1U << 20;
// On the CPU, SHAP values are slow enough that even a small file is worth dividing among threads.
constexpr std::size_t kExplainedAtOnce = 64;

// Some rows of a chunk.
struct Task {
  const ParsedChunk* chunk = nullptr;
  Range rows;
};

// Turns rows into lines of output. Threads may share it.
class LineWriter {
 public:
  LineWriter(const Model& model, const PredictCommand& command, const Dialect& dialect,
             char separator)
      : model_(model),
        kind_(command.kind),
        separator_(separator),
        order_(model, command.kind, dialect.layout.header),
        predictor_(model, {.kind = command.kind, .gpus = command.gpu}) {
    if (!predictor_.warning().empty()) log_notice("warning: " + predictor_.warning());
    if (kind_ == PredictionKind::kClass) spell_classes();
    for (const std::string& given : command.options.keep) {
      const std::size_t column = find_column(dialect, {"keep"}, given);
      kept_.push_back(dialect.layout.header.empty() ? given : dialect.layout.header[column]);
    }
  }

  // It is empty unless columns are kept.
  std::string header() const {
    if (kept_.empty()) return "";
    std::vector<std::string> names = kept_;
    std::ranges::move(result_columns(model_, kind_, predictor_.width(), order_),
                      std::back_inserter(names));
    std::set<std::string> seen;
    std::string line;
    for (const std::string& name : names) {
      if (!seen.insert(name).second)
        refuse("the output would have two columns named {}; keep it once, or rename it",
               quote(name));
      add_text(name, line);
    }
    line.back() = '\n';
    return line;
  }

  std::uint64_t changed_cells() const { return changed_cells_; }

  std::vector<Task> tasks_for(std::span<const ParsedChunk> chunks) const {
    std::size_t rows = divide_up(kValuesAtOnce, predictor_.width() + 1);
    if (is_explanation(kind_) && !predictor_.on_gpu()) rows = std::min(rows, kExplainedAtOnce);
    std::vector<Task> tasks;
    for (const ParsedChunk& chunk : chunks) {
      for (std::size_t first = 0; first < chunk.count; first += rows) {
        tasks.push_back({&chunk, {first, std::min(first + rows, chunk.count)}});
      }
    }
    return tasks;
  }

  std::string lines_for(const Task& task) const {
    const std::size_t count = task.rows.size();
    const std::size_t width = predictor_.width();
    Dataset data;
    data.add({0, task.chunk->rows().slice(task.rows.begin, task.rows.end)});
    if (const std::span<const float> margins = task.chunk->margins; !margins.empty()) {
      const std::size_t outputs = model_.outputs();
      data.base_margins =
          transposed(margins.subspan(task.rows.begin * outputs, count * outputs), outputs);
    }
    std::vector<float> values(count * width);
    predictor_.predict(data, values);
    order_.rearrange(values);
    std::string lines;
    for (std::size_t row = 0; row < count; ++row) {
      for (std::size_t i = 0; i < kept_.size(); ++i)
        add_text(task.chunk->kept[(task.rows.begin + row) * kept_.size() + i], lines);
      for (std::size_t k = 0; k < width; ++k) {
        if (k > 0) lines += separator_;
        add_value(values[row * width + k], lines);
      }
      lines += '\n';
    }
    return lines;
  }

 private:
  void spell_classes() {
    std::vector<std::string> changed;
    for (const std::string& name : model_.schema.classes) {
      const std::string cell = inert_cell(name);
      if (cell != name) changed.push_back(cell);
      classes_.push_back(csv_field(cell));
    }
    if (changed.empty()) return;
    log_notice("classes that a terminal or a spreadsheet would act on are written as " +
               quote_list(changed));
  }

  // Adds a separator too.
  void add_text(const std::string& text, std::string& lines) const {
    const std::string cell = inert_id(text);
    if (cell != text) ++changed_cells_;
    lines += csv_field(cell);
    lines += separator_;
  }

  void add_value(float value, std::string& lines) const {
    if (!classes_.empty() && static_cast<std::size_t>(value) < classes_.size()) {
      lines += classes_[static_cast<std::size_t>(value)];
    } else {
      fmt::format_to(std::back_inserter(lines), "{}", value);
    }
  }

  const Model& model_;
  PredictionKind kind_;
  char separator_;
  std::vector<std::string> classes_;  // as they are written
  std::vector<std::string> kept_;     // the names of the columns that are copied
  mutable std::atomic<std::uint64_t> changed_cells_ = 0;
  ExplanationOrder order_;
  ModelPredictor predictor_;
};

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

Roles find_roles(Dialect& dialect, const DataOptions& options, const Model& model,
                 PredictionKind kind) {
  reconsider_header(dialect, roles_for_prediction(dialect, options, model.schema), model.schema);
  Roles roles = roles_for_prediction(dialect, options, model.schema);
  if (options.base_margin && roles.form.margins != model.outputs()) {
    refuse("--base-margin has {}, but the model has {}; give one for each",
           count_of(roles.form.margins, "column"), count_of(model.outputs(), "output"));
  }
  if (model.schema.reading.base_margins && !options.base_margin && kind != PredictionKind::kLeaf) {
    refuse(
        "the model was trained with base margins, so its predictions need them too\n  next: name "
        "their columns with --base-margin; columns of zeros give the sum of the trees alone");
  }
  if (model.schema.names.empty() && !dialect.layout.header.empty() && !options.header) {
    log_notice(fmt::format(
        "the first line of {} looks like a header and is left out; if it is a row, add --no-header",
        dialect.path));
  }
  if (dialect.layout.skipped_lines > 0 && !options.skip_lines) {
    log_notice(fmt::format("left out {} above the table in {}; --skip-lines overrides that",
                           count_of(dialect.layout.skipped_lines, "line"), dialect.path));
  }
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

void write_text(const std::string& text, std::optional<AtomicFile>& file) {
  file ? file->write(text) : write_result(text);
}

// Runs a few tasks at a time, so that the results need not fit in memory.
void write_lines(const LineWriter& writer, std::span<const Task> tasks, ThreadPool& pool,
                 std::optional<AtomicFile>& file) {
  while (!tasks.empty()) {
    std::vector<std::string> texts(std::min(2 * pool.size(), tasks.size()));
    pool.run(texts.size(),
             [&](std::size_t i, std::size_t /*thread*/) { texts[i] = writer.lines_for(tasks[i]); });
    for (const std::string& text : texts) write_text(text, file);
    tasks = tasks.subspan(texts.size());
  }
}

}  // namespace

int execute(const PredictCommand& command) {
  const Model model = load_for(command);
  FileSet source = sniff(command.data, command.options, model.schema.names);
  if (!source.dialect) refuse("{} has no rows", command.data);
  Roles roles = find_roles(*source.dialect, command.options, model, command.kind);
  roles.form.first_index = command.first_index.value_or(0);
  check_doubtful_points(model, doubtful_features(source, roles), command.data);
  ThreadPool pool(usable_cores());
  const Shard shard(source, {}, roles, Match::kNeededColumns, pool);
  ParseRules rules{.reading = model.schema.reading};
  if (!roles.libsvm || model.schema.has_categories()) rules.types = types_to_read(model);
  const Encoder encoder(model.schema);
  std::optional<AtomicFile> file;
  if (command.output) {
    check_writable(*command.output);
    check_apart(*command.output, {command.data, command.model});
  }
  const char separator = separator_for(command.output);
  if (command.output) file.emplace(*command.output);

  // Chunks are parsed a few at a time, so that the data need not fit in memory.
  const LineWriter writer(model, command, *source.dialect, separator);
  write_text(writer.header(), file);
  const std::size_t batch = 2 * pool.size();
  std::uint64_t swallowing_rows = 0;
  UnknownCategories unknown;
  bool may_count_from_one = roles.libsvm && !command.first_index;
  std::size_t width = 0;
  for (std::size_t first = 0; first < shard.size(); first += batch) {
    std::vector<ParsedChunk> chunks(std::min(batch, shard.size() - first));
    std::vector<UnknownCategories> found(chunks.size());
    pool.run(chunks.size(), [&](std::size_t i, std::size_t /*thread*/) {
      chunks[i] = shard.parse(first + i, rules);
      found[i] = encoder.find_unknown(chunks[i]);
      encoder.encode(chunks[i]);
      apply_markers(chunks[i], model.schema);
    });
    for (const UnknownCategories& in_chunk : found) unknown.add(in_chunk);
    unknown.check_types(model.schema, command.data);
    for (const ParsedChunk& chunk : chunks) {
      may_count_from_one = may_count_from_one && std::ranges::count(chunk.features, 0U) == 0;
      width = std::max(width, chunk.width);
    }
    if (may_count_from_one && first + batch >= shard.size())
      check_first_index(model, width, command.data);
    write_lines(writer, writer.tasks_for(chunks), pool, file);
    for (const ParsedChunk& chunk : chunks) swallowing_rows += chunk.swallowing_rows;
  }
  if (writer.changed_cells() > 0) {
    log_notice(
        fmt::format("changed {} that a terminal or a spreadsheet would act on: formulas get an "
                    "apostrophe, and control characters are escaped",
                    count_of(writer.changed_cells(), "kept cell")));
  }
  if (swallowing_rows > 0)
    log_notice(command_terms(warn_of_stray_quotes(swallowing_rows, command.data)));
  if (const std::string text = unknown.warning(model.schema, command.data); !text.empty())
    log_notice(text);
  if (file) file->commit();
  return 0;
}

}  // namespace treering
