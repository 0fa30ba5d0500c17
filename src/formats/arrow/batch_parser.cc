#include "formats/arrow/batch_parser.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "base/hash.h"
#include "base/text.h"
#include "formats/arrow/cells.h"
#include "formats/arrow/partitions.h"
#include "formats/arrow/vectors.h"
#include "formats/cells/category_index.h"
#include "formats/cells/cell_advice.h"
#include "formats/cells/dates.h"
#include "formats/csv/column_types.h"
#include "formats/parsers.h"

namespace treering {
namespace {

// The columns become rows a tile at a time, so that the rows being filled stay in the cache.
constexpr std::size_t kTileRows = 512;

TimeKind time_of(ValueKind kind) {
  if (kind == ValueKind::kDate) return TimeKind::kDate;
  return kind == ValueKind::kClock ? TimeKind::kClock : TimeKind::kNone;
}

struct Extent {
  std::uint32_t present = 0;
  float largest = 0;  // magnitude
};

Extent extent_of(std::span<const float> values) {
  constexpr std::int32_t kInfinity = 0x7F800000;
  std::uint32_t present = 0;
  std::int32_t largest = 0;
  for (const float value : values) {
    const std::int32_t size = std::bit_cast<std::int32_t>(value) & INT32_MAX;
    const std::int32_t is_present = size <= kInfinity ? -1 : 0;
    present -= static_cast<std::uint32_t>(is_present);
    largest = std::max(largest, size & is_present);
  }
  return {present, std::bit_cast<float>(largest)};
}

class BatchParser {
 public:
  BatchParser(const DataFile& file, std::uint64_t first_row, const FieldBinding& binding,
              const ParseRules& rules)
      : first_row_(first_row), binding_(binding), rules_(rules), codes_(rules.types.size()) {
    out_.width = rules.types.size() - 1;
    out_.file = file;
    out_.is_typed = true;
    for (const ColumnType type : rules.types) out_.columns.push_back({.read_as = type});
  }

  ParsedChunk run(std::span<const HeldColumn> batches) {
    for (const HeldColumn& batch : batches) out_.count += batch.column.size();
    out_.values.resize(out_.count * out_.width);
    out_.labels.resize(out_.count * binding_.form.labels);
    out_.margins.resize(out_.count * binding_.form.margins);
    out_.kept_arrays.resize(binding_.kept.size());
    if (rules_.large_numbers != nullptr) large_ = rules_.large_numbers->start();
    for (const HeldColumn& batch : batches) read_batch(batch);
    if (large_) rules_.large_numbers->merge(*large_);
    for (std::size_t i = 0; i < codes_.size(); ++i) {
      if (codes_[i])
        out_.columns[i].words.assign(codes_[i]->words().begin(), codes_[i]->words().end());
    }
    out_.checksum = checksum_of_rows();
    return std::move(out_);
  }

 private:
  void read_batch(const HeldColumn& batch) {
    std::vector<ArrowColumn> arrays;
    arrays.reserve(binding_.read.size());
    for (std::size_t i = 0; i < binding_.read.size(); ++i) arrays.push_back(batch.column.field(i));
    for (const BoundField& field : binding_.fields) {
      if (field.place && field.targets[0] >= 0) note_declared(arrays[*field.place], field);
    }
    keep(batch, arrays);
    for (std::size_t first = 0; first < batch.column.size(); first += kTileRows) {
      const Range rows{first, std::min(first + kTileRows, batch.column.size())};
      for (const BoundField& field : binding_.fields) {
        field_ = &field;
        if (field.place) {
          read_array(arrays[*field.place].slice(rows), first > 0);
        } else {
          read_constant(rows.size());
        }
      }
      check_intervals(rows.size());
      row_ += rows.size();
    }
  }

  void read_array(const ArrowColumn& array, bool follows) {
    if (field_->kind == ValueKind::kVector) return read_vectors(array);
    for (const std::int32_t target : field_->targets)
      read({field_->kind, array.size(), &array, follows}, target);
  }

  void read_constant(std::size_t rows) {
    const std::optional<std::string>& word = field_->constant;
    const float number = word ? number_in_partition(*word) : kMissing;
    read({.kind = field_->kind, .rows = rows, .numbers = &number, .word = word ? &*word : nullptr},
         field_->targets[0]);
  }

  void read_vectors(const ArrowColumn& array) {
    const VectorColumn vectors(array);
    const std::size_t width = field_->targets.size();
    items_.resize(array.size() * width);
    for (std::size_t row = 0; row < array.size(); ++row) {
      const std::span out = std::span(items_).subspan(row * width, width);
      const std::optional<std::size_t> length = vectors.length(row);
      if (!length) {
        std::ranges::fill(out, kMissing);
      } else if (*length != width) {
        refuse_cell(row,
                    phrase("the vector has {}, but the first has {}\n  next: give all the same "
                           "length, or leave the column out with {}",
                           count_of(*length, "number"), width, Option{"ignore"}));
      } else if (!vectors.read(row, out)) {
        refuse_cell(row, "the sparse vector's indices do not fit its values or its size");
      }
    }
    for (std::size_t item = 0; item < width; ++item) {
      read({.kind = ValueKind::kReal,
            .rows = array.size(),
            .numbers = &items_[item],
            .stride = width},
           field_->targets[item]);
    }
  }

  void read(const TypedCells& cells, std::int32_t target) {
    if (target == Roles::kSkip) return;
    if (target == Roles::kQuery) return read_queries(cells);
    const std::span values = std::span(tile_).first(cells.rows);
    const auto place = [&](float* first, std::size_t width) {
      first += row_ * width;
      for (std::size_t row = 0; row < values.size(); ++row) first[row * width] = values[row];
    };
    if (target >= 0) {
      read_feature(cells, static_cast<std::uint32_t>(target), values);
      place(out_.values.data() + target, out_.width);
    } else if (target == Roles::kWeight) {
      read_plain(
          cells, values, [](float value) { return value >= 0 && std::isfinite(value); },
          wrong_weight);
      out_.weights.insert(out_.weights.end(), values.begin(), values.end());
    } else if (target <= Roles::kMargin) {
      read_plain(cells, values, [](float value) { return std::isfinite(value); }, wrong_margin);
      place(out_.margins.data() + (Roles::kMargin - target), binding_.form.margins);
    } else {
      read_labels(cells, target == Roles::kLabel - 1 && rules_.label.value().interval, values);
      place(out_.labels.data() + (Roles::kLabel - target), binding_.form.labels);
    }
  }

  // Whether the column's type makes it categorical, if nothing else says what it is.
  bool has_categories(const TypedCells& cells) const {
    return cells.kind == ValueKind::kText || field_->is_categorical ||
           (cells.array != nullptr && cells.array->is_dictionary());
  }

  void read_feature(const TypedCells& cells, std::uint32_t feature, std::span<float> values) {
    ParsedChunk::Column& column = out_.columns[feature];
    const ColumnType type = column.read_as;
    if (is_text(type) || (type == ColumnType::kUnknown && has_categories(cells))) {
      read_words(cells, feature, values);
      if (cells.kind == ValueKind::kNull) return;
      // Numbers that only an option makes categories are named as in a text file.
      const CategoryType of_values =
          has_categories(cells) ? CategoryType::kValues : CategoryType::kUntyped;
      out_.typed[feature].type = cells.kind == ValueKind::kText ? CategoryType::kText : of_values;
      return;
    }
    if (cells.kind == ValueKind::kText) return require_no_text(cells, type, values);
    cells.read_numbers(values.data());
    Extent extent = extent_of(values);
    if (std::isinf(extent.largest) && !rules_.may_only_score)
      extent = without_infinities(cells, values);
    if (extent.present == 0) return;
    const TimeKind given = time_of(cells.kind);
    (given == TimeKind::kNone ? column.counts.numbers : column.counts.dates) += extent.present;
    column.counts.clocks += given == TimeKind::kClock ? extent.present : 0;
    if (type != ColumnType::kUnknown && given != time_of(type) &&
        (type != ColumnType::kNumber || !rules_.reading.accepts(feature, given))) {
      const auto row = first_row_where(values, [](float value) { return !std::isnan(value); });
      refuse_cell(row, wrong_time(spelt(cells, row), given, time_of(type)));
    }
    if (type == ColumnType::kCode) {
      const auto row = first_row_where(values, [&](float value) {
        return !std::isnan(value) && !is_code(value) && !is_marker(value);
      });
      if (row < values.size()) refuse_cell(row, wrong_code(spelt(cells, row)));
    }
    if (given == TimeKind::kNone && is_large(extent.largest))
      note_large_numbers(cells, feature, values);
  }

  void require_no_text(const TypedCells& cells, ColumnType type, std::span<float> values) {
    std::ranges::fill(values, kMissing);
    for (std::size_t row = 0; row < cells.rows; ++row) {
      const auto word = cells.text(row, scratch_);
      if (!word || is_missing_word(*word)) continue;
      refuse_cell(
          row,
          fmt::format("{} is text, but in training the column had {}\n  next: give it that type",
                      quote(*word), type == ColumnType::kCode ? "codes" : describe(time_of(type))));
    }
  }

  bool is_marker(float value) const {
    return std::ranges::binary_search(binding_.markers.numbers, value) ||
           std::ranges::binary_search(rules_.reading.missing.numbers, value);
  }
  bool is_missing_word(std::string_view word) const {
    return std::ranges::count(binding_.missing_words, word) > 0;
  }

  Extent without_infinities(const TypedCells& cells, std::span<float> values) {
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!std::isinf(values[row])) continue;
      if (!is_marker(values[row])) {
        refuse_cell(row,
                    phrase("{} is not finite as a float32\n  next: replace it, or have it count as "
                           "missing with {}",
                           spelt(cells, row), Option{"missing", values[row] > 0 ? "inf" : "-inf"}));
      }
      values[row] = kMissing;
    }
    return extent_of(values);
  }

  void note_large_numbers(const TypedCells& cells, std::uint32_t feature,
                          std::span<const float> values) {
    if (!large_ || cells.array == nullptr || cells.array->type().format == std::string_view("f"))
      return;
    for (std::size_t row = 0; row < values.size() && !large_->is_settled(feature); ++row) {
      if (!is_large(values[row])) continue;
      if (const auto whole = cells.array->whole_number(row)) large_->add({feature, *whole});
    }
  }

  // `index` is a feature's, or the label's after them.
  void read_words(const TypedCells& cells, std::size_t index, std::span<float> values) {
    WordCodes& codes =
        codes_[index] ? *codes_[index] : *(codes_[index] = std::make_unique<WordCodes>());
    const bool has_markers = index < out_.width && !binding_.missing_words.empty();
    const std::size_t known = codes.words().size();
    if (has_markers) {
      for (std::size_t row = 0; row < values.size(); ++row) {
        const auto word = cells.text(row, scratch_);
        values[row] = word && !is_missing_word(*word) ? codes.code_of(*word) : kMissing;
      }
    } else {
      cells.read_words(codes, values.data());
    }
    out_.columns[index].counts.words += extent_of(values).present;
    for (std::size_t code = known; code < codes.words().size(); ++code) {
      const std::string& word = codes.words()[code];
      const bool is_stranger =
          index == out_.width && !rules_.classes.empty() && std::isnan(classes_.code_of(word));
      if (is_utf8(word) && word.find('\0') == std::string::npos && !is_stranger) continue;
      refuse_cell(
          first_row_where(values, [&](float value) { return value == static_cast<float>(code); }),
          is_stranger ? Phrase(wrong_class(word, rules_.classes))
                      : phrase("{} is bytes, and not UTF-8 text\n  next: decode the column, or "
                               "leave it out with {}",
                               quote(word), Option{"ignore"}));
    }
  }

  void note_declared(const ArrowColumn& array, const BoundField& field) {
    if (!array.is_ordered() || array.dictionary().size() == 0) return;
    std::vector<std::string> list = dictionary_words(array);
    std::erase_if(list,
                  [&](const std::string& word) { return is_missing_word(word) || !is_utf8(word); });
    auto& lists = out_.typed[static_cast<std::uint32_t>(field.targets[0])].declared;
    if (lists.empty() || lists.back() != list) lists.push_back(std::move(list));
  }

  // Reads numbers that must all satisfy `fits`. `explain` words the refusal of one that does not.
  template <class Fits, class Explain>
  void read_plain(const TypedCells& cells, std::span<float> values, Fits fits, Explain explain) {
    if (is_number(cells.kind) || cells.kind == ValueKind::kNull) {
      cells.read_numbers(values.data());
    } else {
      for (std::size_t row = 0; row < values.size(); ++row) {
        if (!cells.text(row, scratch_)) continue;
        const std::string problem = explain(spelt(cells, row));
        refuse_cell(row, problem.find("next:") == std::string::npos
                             ? problem + "\n  next: give the column a numeric type"
                             : problem);
      }
      std::ranges::fill(values, kMissing);
    }
    const std::size_t row = first_row_where(values, std::not_fn(fits));
    if (row < values.size()) refuse_cell(row, explain(spelt(cells, row)));
  }

  void read_labels(const TypedCells& cells, bool is_upper_bound, std::span<float> values) {
    const LabelRule& rule = rules_.label.value();
    ParsedChunk::Column& column = out_.columns.back();
    const auto explain = [&](std::string_view cell) {
      return cell == kNull ? "the label is missing\n  next: fill it in, or remove the row"
                           : wrong_label(cell, rule);
    };
    if (is_text(column.read_as) ||
        (column.read_as == ColumnType::kUnknown && cells.kind == ValueKind::kText)) {
      read_words(cells, out_.width, values);
      const std::size_t row = first_row_where(values, [](float code) { return std::isnan(code); });
      if (row < values.size() && !rules_.may_only_score) refuse_cell(row, explain(kNull));
      return;
    }
    const auto is_open = [&](float value) {
      return is_upper_bound && (std::isnan(value) || value == INFINITY);
    };
    read_plain(
        cells, values,
        [&](float value) { return rule.accepts(value) || is_open(value) || rules_.may_only_score; },
        explain);
    if (is_upper_bound) std::ranges::replace_if(values, is_open, INFINITY);
    column.counts.numbers += extent_of(values).present;
  }

  void check_intervals(std::size_t rows) {
    if (!rules_.label || !rules_.label->interval) return;
    const std::size_t width = binding_.form.labels;
    for (std::size_t row = 0; row < rows; ++row) {
      const auto labels = std::span(out_.labels).subspan((row_ + row) * width, width);
      if (is_reversed(labels, *rules_.label))
        refuse("{}: {}", out_.place_of(first_row_ + row_ + row), reversed_interval(labels));
    }
  }

  void read_queries(const TypedCells& cells) {
    for (std::size_t row = 0; row < cells.rows; ++row) {
      const std::optional<std::string_view> cell = cells.text(row, scratch_);
      if (!cell) refuse_cell(row, "the query is missing\n  next: fill it in, or remove the row");
      const std::string_view id =
          cells.kind == ValueKind::kText ? *cell : without_zero_fraction(*cell);
      if (out_.queries.empty() || out_.queries.back().id != id)
        out_.queries.push_back({std::string(id), row_ + row, first_row_ + row_ + row});
    }
  }

  void keep(const HeldColumn& batch, std::span<const ArrowColumn> arrays) {
    for (std::size_t i = 0; i < binding_.kept.size(); ++i) {
      const BoundField& field = binding_.fields[binding_.kept[i]];
      KeptCells& kept = out_.kept_arrays[i].emplace_back(batch.column.size(), field.constant);
      if (field.place) kept.array = {arrays[*field.place], batch.owner};
    }
  }

  // It is the same however the batches were cut.
  std::uint64_t checksum_of_rows() const {
    std::uint64_t sum = 0;
    const auto add = [&](const auto& items) {
      sum = checksum(std::as_bytes(std::span(items)), sum);
    };
    add(out_.values);
    add(out_.labels);
    add(out_.margins);
    add(out_.weights);
    for (const ParsedChunk::Column& column : out_.columns) std::ranges::for_each(column.words, add);
    for (const ParsedChunk::QueryRun& run : out_.queries) {
      add(run.id);
      add(std::array{run.first_row});
    }
    return sum;
  }

  template <class Test>
  static std::size_t first_row_where(std::span<const float> values, Test test) {
    return static_cast<std::size_t>(std::ranges::find_if(values, test) - values.begin());
  }

  std::string spelt(const TypedCells& cells, std::size_t row) {
    return std::string(cells.text(row, scratch_).value_or(kNull));
  }

  // `row` counts within the tile.
  [[noreturn]] void refuse_cell(std::size_t row, const Phrase& problem) const {
    throw OptionError(phrase("{}, column {}: {}", out_.place_of(first_row_ + row_ + row),
                             quote(field_->name), problem));
  }

  static constexpr std::string_view kNull = "null";

  std::uint64_t first_row_;
  const FieldBinding& binding_;
  const ParseRules& rules_;
  const CategoryIndex classes_{rules_.classes};
  std::vector<std::unique_ptr<WordCodes>> codes_;  // in the order of `ParseRules::types`
  ParsedChunk out_;
  std::optional<LargeNumbers> large_;
  const BoundField* field_ = nullptr;  // the one being read
  std::size_t row_ = 0;                // the tile's first, within the chunk
  std::array<float, kTileRows> tile_{};
  Buffer<float> items_;  // a tile of vectors, row by row
  std::string scratch_;
};

}  // namespace

ParsedChunk parse_batches(std::span<const HeldColumn> batches, const DataFile& file,
                          std::uint64_t first_row, const FieldBinding& binding,
                          const ParseRules& rules) {
  return BatchParser(file, first_row, binding, rules).run(batches);
}

}  // namespace treering
