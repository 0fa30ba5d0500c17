// Writes Parquet with Apache Arrow.

#include "arrow/tables/writer.h"

#include <arrow/array/array_base.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>

#include <algorithm>

#include "arrow/results.h"
#include "arrow/tables/streams.h"

namespace treering {
namespace {

using Array = std::shared_ptr<arrow::Array>;
using Type = std::shared_ptr<arrow::DataType>;

// How values were encoded in the source is no part of their type.
Type plain(Type type) {
  if (type->id() == arrow::Type::DICTIONARY)
    type = static_cast<const arrow::DictionaryType&>(*type).value_type();
  if (type->id() == arrow::Type::STRING_VIEW || type->id() == arrow::Type::LARGE_STRING)
    return arrow::utf8();
  return type->id() == arrow::Type::BINARY_VIEW ? arrow::binary() : type;
}

Array cast(const Array& array, const Type& type) {
  if (array->type()->Equals(type)) return array;
  if (array->null_count() == array->length())
    return value_of(arrow::MakeArrayOfNull(type, array->length()));
  if (array->type_id() == arrow::Type::DICTIONARY) {
    // Arrow cannot look entries up in every kind of array, so they get their new type first.
    const auto& coded = static_cast<const arrow::DictionaryArray&>(*array);
    const arrow::DictionaryArray recoded(arrow::dictionary(coded.indices()->type(), type),
                                         coded.indices(), cast(coded.dictionary(), type));
    return value_of(arrow::compute::Cast(recoded, type));
  }
  return value_of(arrow::compute::Cast(*array, type));
}

// Arrow takes over what it imports, so it is given a copy of the structure that owns nothing.
template <class Structure>
Structure unowned(Structure copy) {
  copy.release = [](Structure* self) { self->release = nullptr; };
  return copy;
}

Array borrow(const OutputColumn::Slice& slice) {
  ArrowSchema type = unowned(*slice.type);
  ArrowArray array = unowned(*slice.array);
  return value_of(arrow::ImportArray(&array, &type))
      ->Slice(static_cast<std::int64_t>(slice.first_row), static_cast<std::int64_t>(slice.rows));
}

Array to_array(const OutputColumn& column) {
  if (column.kind == OutputColumn::kSlices) {
    arrow::ArrayVector arrays;
    for (const OutputColumn::Slice& slice : column.slices) {
      const Array array = borrow(slice);
      arrays.push_back(cast(array, plain(array->type())));
    }
    return arrays.size() == 1 ? arrays[0] : value_of(arrow::Concatenate(arrays));
  }
  if (column.kind == OutputColumn::kNumbers || column.kind == OutputColumn::kWholeNumbers) {
    arrow::FloatBuilder numbers;
    check(numbers.AppendValues(column.numbers));
    return cast(value_of(numbers.Finish()),
                column.kind == OutputColumn::kNumbers ? arrow::float32() : arrow::int32());
  }
  arrow::StringBuilder texts;
  for (const std::optional<std::string_view>& text : column.texts)
    check(text ? texts.Append(*text) : texts.AppendNull());
  return value_of(texts.Finish());
}

class Writer final : public ParquetWriter {
 public:
  Writer(std::vector<std::string> names, ByteSink out)
      : names_(std::move(names)),
        types_(names_.size()),
        stream_(std::make_shared<SinkStream>(std::move(out))) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() override { stream_->discard_the_rest(); }

  void allow_type(std::size_t column, const ArrowSchema& type) override {
    ArrowSchema copy = unowned(type);
    const Type more = plain(value_of(arrow::ImportType(&copy)));
    Type& known = types_.at(column);
    auto widening = arrow::Field::MergeOptions::Permissive();
    widening.promote_integer_to_float = widening.promote_decimal_to_float = false;
    const auto both =
        arrow::field("", known ? known : more)->MergeWith(arrow::field("", more), widening);
    if (!both.ok()) {
      throw std::runtime_error("the column '" + names_[column] + "' is " + known->ToString() +
                               " in some files, and " + more->ToString() +
                               " in others\n  next: give it one type in all files, or write CSV");
    }
    known = (*both)->type();
  }

  void write(std::span<const OutputColumn> columns) override {
    arrow::ArrayVector arrays(columns.size());
    std::ranges::transform(columns, arrays.begin(), to_array);
    if (!file_) open(arrays);
    for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i] = cast(arrays[i], types_[i]);
    check(file_->WriteRecordBatch(*arrow::RecordBatch::Make(schema_, arrays[0]->length(), arrays)));
  }

  void close() override { check(file_->Close()); }

 private:
  // A row group stays in memory until it is full.
  void open(const arrow::ArrayVector& arrays) {
    constexpr std::int64_t kGroupValues = 1 << 22;
    constexpr std::int64_t kFewestRows = 1 << 10;
    constexpr std::int64_t kMostRows = 1 << 19;
    parquet::WriterProperties::Builder properties;
    properties.compression(parquet::Compression::SNAPPY)
        ->max_row_group_length(
            std::clamp(kGroupValues / std::ssize(arrays), kFewestRows, kMostRows));
    arrow::FieldVector fields;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      Type& type = types_[i];
      if (!type) type = arrays[i]->type();
      fields.push_back(arrow::field(names_[i], type));
      if (type->id() == arrow::Type::FLOAT) properties.disable_dictionary(names_[i]);
    }
    schema_ = arrow::schema(std::move(fields));
    file_ = value_of(parquet::arrow::FileWriter::Open(
        *schema_, arrow::default_memory_pool(), stream_, properties.build(),
        parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  }

  std::vector<std::string> names_;
  std::vector<Type> types_;  // null until one is known
  std::shared_ptr<SinkStream> stream_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileWriter> file_;
};

}  // namespace

std::unique_ptr<ParquetWriter> make_parquet_writer(std::vector<std::string> names, ByteSink out) {
  return std::make_unique<Writer>(std::move(names), std::move(out));
}

}  // namespace treering
