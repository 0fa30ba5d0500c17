#include "dataset/tables/arrow_features.h"

#include <algorithm>
#include <deque>

#include "base/cores.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "base/threads.h"
#include "formats/arrow/vectors.h"
#include "formats/arrow/words.h"

namespace treering {
namespace {

constexpr std::size_t kValuesPerTask = 1U << 16;
constexpr std::size_t kExactCodes = 1U << 24;

// Some rows of one chunk.
struct Task {
  std::size_t column = 0;
  ArrowColumn rows;
  std::size_t first_row = 0;
  float* out = nullptr;
  std::size_t thread = 0;  // the one that converted them
};

bool is_all_null(const ChunkedColumn& column) {
  return std::ranges::all_of(column.chunks, [](const ArrowColumn& chunk) {
    for (std::size_t row = 0; row < chunk.size(); ++row) {
      if (!chunk.is_null(row)) return false;
    }
    return true;
  });
}

// A fixed-size list has it in its type, and any other in its first row that is not null.
std::optional<std::size_t> vector_length(const ChunkedColumn& column) {
  if (const auto length = fixed_length(*column.type)) return length;
  for (const ArrowColumn& chunk : column.chunks) {
    const VectorColumn vectors(chunk);
    for (std::size_t row = 0; row < chunk.size(); ++row) {
      if (const auto length = vectors.length(row)) return length;
    }
  }
  return std::nullopt;
}

FeatureColumn describe_column(const ChunkedColumn& column) {
  FeatureColumn feature{.kind = kind_of(*column.type)};
  if (feature.kind == ValueKind::kVector) {
    const std::optional<std::size_t> length = vector_length(column);
    if (!length) return {};
    if (*length == 0 || *length > kMaxFeatures) {
      refuse("the column {} has a vector of length {}, but it must be from 1 to {}\n  next: {}",
             quote(column.name), *length, kMaxFeatures,
             *length == 0 ? "make an empty vector null" : "leave the column out");
    }
    feature.width = *length;
    return feature;
  }
  feature.is_dictionary = column.type->dictionary != nullptr;
  if (!is_number(feature.kind) && !feature.is_dictionary && is_all_null(column)) return {};
  if (feature.kind == ValueKind::kOther ||
      (feature.kind == ValueKind::kBytes && !feature.is_dictionary)) {
    refuse(
        "the column {} has {}, which cannot be a feature\n  next: convert it to numbers, text or "
        "a vector of numbers, or leave it out",
        quote(column.name), describe_values(*column.type));
  }
  const bool is_text = feature.kind == ValueKind::kText || feature.kind == ValueKind::kBytes;
  feature.is_categorical = is_text || feature.is_dictionary;
  feature.type = is_text ? CategoryType::kText : CategoryType::kValues;
  feature.is_declared =
      feature.is_dictionary && (column.type->flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0;
  return feature;
}

std::optional<StridedColumn> in_place(const ArrowColumn& numbers) {
  const auto as = [&]<class T>(T /*type*/) -> std::optional<StridedColumn> {
    const T* const first = numbers.values<T>();
    if (reinterpret_cast<std::uintptr_t>(first) % alignof(T) != 0) return std::nullopt;
    return StridedColumn{first};
  };
  if (numbers.may_have_nulls() || numbers.is_dictionary()) return std::nullopt;
  switch (numbers.type().format[0]) {
    case 'f': return as(float{});
    case 'g': return as(double{});
    case 'l': return as(std::int64_t{});
    case 'i': return as(std::int32_t{});
    case 's': return as(std::int16_t{});
    case 'c': return as(std::int8_t{});
    case 'C': return as(std::uint8_t{});
    default: return std::nullopt;
  }
}

// Returns false, and changes nothing, unless every chunk can be read in place.
bool point_to_chunks(const ChunkedColumn& column, FeatureColumn& feature) {
  const bool is_vector = feature.kind == ValueKind::kVector;
  if (!is_number(feature.kind) && !is_vector) return false;
  if (column.chunks.size() > 1 && column.rows < kShortestMeanChunk * column.chunks.size())
    return false;
  std::vector<FeatureColumn::Chunk> chunks;
  for (const ArrowColumn& chunk : column.chunks) {
    const auto numbers = is_vector ? VectorColumn(chunk).end_to_end(feature.width) : chunk;
    std::optional<StridedColumn> values = numbers ? in_place(*numbers) : std::nullopt;
    if (!values) return false;
    values->stride = static_cast<std::ptrdiff_t>(feature.width);
    chunks.push_back({*values, chunk.size()});
  }
  feature.chunks = std::move(chunks);
  feature.storage = column.storage;
  return true;
}

// Gives the feature one chunk of its own, and adds the tasks that fill it.
void plan_copy(const ChunkedColumn& column, std::size_t index, FeatureColumn& feature,
               std::vector<Task>& tasks) {
  const auto values = std::make_shared<Buffer<float>>(column.rows * feature.width);
  feature.chunks = {{{values->data(), static_cast<std::ptrdiff_t>(feature.width)}, column.rows}};
  feature.storage = values;
  const std::size_t step = divide_up(kValuesPerTask, feature.width);
  std::size_t row = 0;
  for (const ArrowColumn& chunk : column.chunks) {
    for (std::size_t begin = 0; begin < chunk.size(); begin += step) {
      const ArrowColumn rows = chunk.slice({begin, std::min(chunk.size(), begin + step)});
      tasks.push_back({index, rows, row, values->data() + row * feature.width});
      row += rows.size();
    }
  }
}

void read_vectors(const Task& task, std::string_view name, std::size_t width) {
  const VectorColumn vectors(task.rows);
  if (const auto numbers = vectors.end_to_end(width)) return numbers->read_numbers(task.out);
  for (std::size_t row = 0; row < task.rows.size(); ++row) {
    const std::span out(task.out + row * width, width);
    const std::optional<std::size_t> length = vectors.length(row);
    if (!length) {
      std::ranges::fill(out, kMissing);
    } else if (*length != width) {
      refuse(
          "the column {} has a vector of length {} in row {}, but of length {} in an earlier "
          "row\n  next: give all of its vectors one length, or leave it out",
          quote(name), *length, task.first_row + row, width);
    } else if (!vectors.read(row, out)) {
      refuse("the column {} has a sparse vector in row {} whose indices do not fit it", quote(name),
             task.first_row + row);
    }
  }
}

// Chunks that were cut from one array share its dictionary.
bool is_same_memory(const ArrowArray& a, const ArrowArray& b) {
  // Of string views, the last buffer holds sizes, and is made anew for each chunk.
  const std::int64_t buffers = std::min<std::int64_t>(a.n_buffers, 3);
  return a.offset == b.offset && a.length == b.length && a.n_buffers == b.n_buffers &&
         std::equal(a.buffers, a.buffers + buffers, b.buffers);
}

// Adds the categories that the chunks declare. Returns whether they all declare the same list.
bool add_declared(const ChunkedColumn& column, WordCodes& all) {
  bool one_list = true;
  std::vector<std::string> list;
  const ArrowArray* last = nullptr;
  for (const ArrowColumn& chunk : column.chunks) {
    const ArrowArray* const before = std::exchange(last, chunk.array().dictionary);
    if (before != nullptr && is_same_memory(*before, *last)) continue;
    std::vector<std::string> own = dictionary_words(chunk);
    one_list = one_list && (before == nullptr || own == list);
    list = std::move(own);
    for (const std::string& word : list) all.code_of(word);
  }
  return one_list;
}

// Each thread numbers a column's words by itself, and these numbers are then replaced.
class ThreadCodes {
 public:
  explicit ThreadCodes(std::size_t threads) : found_(threads), final_codes_(threads) {}

  void read(const Task& task, std::string_view name) {
    std::optional<WordCodes>& codes = found_[task.thread];
    if (!codes) codes.emplace();
    codes->read(task.rows, task.out);
    check_count(codes->words().size(), name);
  }

  void merge(const ChunkedColumn& column, FeatureColumn& feature) {
    WordCodes all;
    if (feature.is_declared) {
      feature.lists_differ = !add_declared(column, all);
    } else {
      std::vector<std::string_view> words;
      for (const auto& codes : found_) {
        if (codes) words.insert(words.end(), codes->words().begin(), codes->words().end());
      }
      std::ranges::sort(words);
      for (const std::string_view word : words) all.code_of(word);
    }
    check_count(all.words().size(), column.name);
    for (std::size_t thread = 0; thread < found_.size(); ++thread) {
      const std::optional<WordCodes>& codes = found_[thread];
      if (!codes) continue;
      for (const std::string& word : codes->words())
        final_codes_[thread].push_back(all.code_of(word));
    }
    found_.clear();
    feature.categories.assign(all.words().begin(), all.words().end());
  }

  void renumber(const Task& task) const {
    const std::vector<float>& codes = final_codes_[task.thread];
    for (float& code : std::span(task.out, task.rows.size()))
      code = std::isnan(code) ? code : codes[static_cast<std::uint32_t>(code)];
  }

 private:
  static void check_count(std::size_t words, std::string_view name) {
    if (words <= kExactCodes) return;
    refuse("the column {} has more than {}, like an identifier; leave it out", quote(name),
           count_of(kExactCodes, "different value"));
  }

  std::vector<std::optional<WordCodes>> found_;
  std::vector<std::vector<float>> final_codes_;
};

}  // namespace

std::vector<FeatureColumn> convert_columns(std::span<const ChunkedColumn* const> columns,
                                           std::size_t threads) {
  std::vector<FeatureColumn> features;
  features.reserve(columns.size());
  std::vector<Task> tasks;
  std::size_t values = 0;
  for (const ChunkedColumn* column : columns) {
    FeatureColumn& feature = features.emplace_back(describe_column(*column));
    if (point_to_chunks(*column, feature)) continue;
    plan_copy(*column, features.size() - 1, feature, tasks);
    values += column->rows * feature.width;
  }
  if (values <= kValuesPerTask) threads = 1;
  ThreadPool pool(threads > 0 ? threads : usable_cores());
  std::deque<ThreadCodes> codes;
  for (const FeatureColumn& feature : features)
    codes.emplace_back(feature.is_categorical ? pool.size() : 0);

  pool.run(tasks.size(), [&](std::size_t index, std::size_t thread) {
    check_interrupt();
    Task& task = tasks[index];
    task.thread = thread;
    const FeatureColumn& feature = features[task.column];
    if (feature.is_categorical) {
      codes[task.column].read(task, columns[task.column]->name);
    } else if (feature.kind == ValueKind::kVector) {
      read_vectors(task, columns[task.column]->name, feature.width);
    } else if (feature.kind == ValueKind::kNull) {
      std::fill_n(task.out, task.rows.size(), kMissing);
    } else {
      task.rows.read_numbers(task.out);
    }
  });
  if (std::ranges::none_of(features, &FeatureColumn::is_categorical)) return features;
  pool.run(features.size(), [&](std::size_t i, std::size_t /*thread*/) {
    if (features[i].is_categorical) codes[i].merge(*columns[i], features[i]);
  });
  pool.run(tasks.size(), [&](std::size_t index, std::size_t /*thread*/) {
    const Task& task = tasks[index];
    if (features[task.column].is_categorical) codes[task.column].renumber(task);
  });
  return features;
}

void add_large_numbers(const ChunkedColumn& column, std::size_t position, std::uint32_t feature,
                       LargeNumbers& numbers) {
  const ValueKind kind = kind_of(*column.type);
  if (!is_number(kind) && kind != ValueKind::kVector) return;
  if (std::string_view(column.type->format) == "f") return;
  for (const ArrowColumn& chunk : column.chunks) {
    const auto vectors =
        kind == ValueKind::kVector ? std::optional(VectorColumn(chunk)) : std::nullopt;
    for (std::size_t row = 0; row < chunk.size() && !numbers.is_settled(feature); ++row) {
      if (chunk.is_null(row)) continue;
      const auto whole = vectors ? vectors->whole_number(row, position) : chunk.whole_number(row);
      if (whole && is_large(static_cast<double>(*whole))) numbers.add({feature, *whole});
    }
  }
}

}  // namespace treering
