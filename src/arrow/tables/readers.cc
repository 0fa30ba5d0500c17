// Reads Parquet and Arrow IPC with Apache Arrow.

#include "arrow/tables/readers.h"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>
#include <arrow/util/iterator.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "arrow/results.h"

namespace treering {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

// Arrow's default allocator keeps what is freed, which would count against a memory limit.
arrow::MemoryPool* memory() { return arrow::system_memory_pool(); }

class SourceFile final : public arrow::io::RandomAccessFile {
 public:
  explicit SourceFile(ByteSource source) : source_(std::move(source)) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> GetSize() override { return size(); }
  arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  using RandomAccessFile::ReadAt;
  arrow::Result<std::int64_t> ReadAt(std::int64_t offset, std::int64_t count, void* out) override {
    count = available(offset, count);
    try {
      source_.read(static_cast<std::uint64_t>(offset),
                   {static_cast<char*>(out), static_cast<std::size_t>(count)});
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }
    return count;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(std::int64_t offset,
                                                       std::int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(available(offset, count), memory()));
    ARROW_RETURN_NOT_OK(ReadAt(offset, buffer->size(), buffer->mutable_data()));
    return buffer;
  }

  arrow::Result<std::int64_t> Read(std::int64_t count, void* out) override {
    return ReadAt(advance(count), count, out);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t count) override {
    return ReadAt(advance(count), count);
  }

 private:
  std::int64_t size() const { return static_cast<std::int64_t>(source_.size); }
  std::int64_t available(std::int64_t offset, std::int64_t count) const {
    return offset < 0 ? 0 : std::max<std::int64_t>(std::min(count, size() - offset), 0);
  }
  std::int64_t advance(std::int64_t count) {
    return std::exchange(position_, position_ + available(position_, count));
  }

  ByteSource source_;
  std::int64_t position_ = 0;
};

// `next` returns null at the end. It may throw, as Parquet's decoders do.
template <class Next>
void export_batches(std::shared_ptr<arrow::Schema> schema, Next next, ArrowArrayStream* out) {
  auto batches = arrow::MakeFunctionIterator([next]() mutable -> arrow::Result<Batch> {
    try {
      return next();
    } catch (const std::bad_alloc&) {
      return arrow::Status::OutOfMemory("out of memory");
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }
  });
  check(arrow::ExportRecordBatchReader(
      value_of(arrow::RecordBatchReader::MakeFromIterator(std::move(batches), std::move(schema))),
      out));
}

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

bool is_text(const arrow::DataType& type) {
  return arrow::is_string(type.id()) || type.id() == arrow::Type::STRING_VIEW;
}

// A writer falls back to plain pages once a column has many different values.
bool is_all_dictionary(const parquet::ColumnChunkMetaData& column) {
  const auto fits = [](const parquet::PageEncodingStats& pages) {
    return pages.page_type == parquet::PageType::DICTIONARY_PAGE ||
           pages.encoding == parquet::Encoding::RLE_DICTIONARY ||
           pages.encoding == parquet::Encoding::PLAIN_DICTIONARY;
  };
  // Not every writer counts its pages, and a dictionary cannot be built from these encodings.
  const auto is_delta = [](parquet::Encoding::type encoding) {
    return encoding == parquet::Encoding::DELTA_BYTE_ARRAY ||
           encoding == parquet::Encoding::DELTA_LENGTH_BYTE_ARRAY;
  };
  return column.has_dictionary_page() && std::ranges::all_of(column.encoding_stats(), fits) &&
         std::ranges::none_of(column.encodings(), is_delta);
}

class ParquetGroups final : public RowGroups {
 public:
  explicit ParquetGroups(ByteSource source)
      : is_remote_(source.is_remote), file_(std::make_shared<SourceFile>(std::move(source))) {
    whole_ = open(parquet::ReaderProperties(memory()), conversion());
    metadata_ = whole_->parquet_reader()->metadata();
    check(whole_->GetSchema(&schema_));
  }

  void export_schema(ArrowSchema* out) const override { check(arrow::ExportSchema(*schema_, out)); }

  std::vector<std::uint64_t> sizes() const override {
    std::vector<std::uint64_t> sizes;
    for (int group = 0; group < metadata_->num_row_groups(); ++group) {
      const std::int64_t rows = metadata_->RowGroup(group)->num_rows();
      if (rows < 0) throw std::runtime_error("a row group has a negative size");
      sizes.push_back(static_cast<std::uint64_t>(rows));
    }
    return sizes;
  }

  void export_rows(const Request& request, ArrowArrayStream* out) const override {
    const int group = static_cast<int>(request.group);
    const auto chunks = metadata_->RowGroup(group);
    parquet::ArrowReaderProperties to_arrow = conversion();
    to_arrow.set_batch_size(static_cast<std::int64_t>(request.batch_rows));
    to_arrow.set_use_threads(request.threads > 1);
    if (request.threads > 1)
      check(arrow::SetCpuThreadPoolCapacity(static_cast<int>(request.threads)));
    std::vector<int> leaves;
    for (const int index : request.fields) {
      const auto& field = whole_->manifest().schema_fields.at(static_cast<std::size_t>(index));
      add_leaves(field, leaves);
      if (is_text(*field.field->type()) &&
          is_all_dictionary(*chunks->ColumnChunk(field.column_index)))
        to_arrow.set_read_dictionary(field.column_index, true);
    }
    std::int64_t stored = 0;
    for (const int leaf : leaves) stored += chunks->ColumnChunk(leaf)->total_compressed_size();

    // A group may be larger than memory, and is then read a buffer for each column at a time.
    constexpr std::int64_t kRemoteBytes = 64 << 20;
    constexpr std::int64_t kLocalBuffer = 4 << 10;  // longer reads bypass it
    parquet::ReaderProperties from_file(memory());
    from_file.set_page_checksum_verification(true);
    if (is_remote_ && stored <= kRemoteBytes) {
      to_arrow.set_pre_buffer(true);
    } else {
      from_file.enable_buffered_stream();
      from_file.set_buffer_size(
          std::max(kLocalBuffer, is_remote_ ? kRemoteBytes / (std::ssize(leaves) + 1) : 0));
    }
    const std::shared_ptr file = open(from_file, to_arrow);
    const std::shared_ptr batches = value_of(file->GetRecordBatchReader({group}, leaves));
    export_batches(batches->schema(), [file, batches] { return batches->Next(); }, out);
  }

 private:
  // Spark writes timestamps as 96 bits, which may lie beyond the years that nanoseconds can count.
  static parquet::ArrowReaderProperties conversion() {
    parquet::ArrowReaderProperties properties(false);
    properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    properties.set_pre_buffer(false);
    return properties;
  }

  std::unique_ptr<parquet::arrow::FileReader> open(
      const parquet::ReaderProperties& from_file,
      const parquet::ArrowReaderProperties& to_arrow) const {
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(file_, from_file, metadata_));
    return value_of(builder.memory_pool(memory())->properties(to_arrow)->Build());
  }

  bool is_remote_;
  std::shared_ptr<SourceFile> file_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::unique_ptr<parquet::arrow::FileReader> whole_;  // only for its description of the columns
  std::shared_ptr<arrow::Schema> schema_;
};

arrow::ipc::IpcReadOptions ipc_options(std::vector<int> fields) {
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = memory();
  options.included_fields = std::move(fields);
  options.use_threads = false;
  return options;
}

// An IPC file's buffers are used as they are stored, so their offsets and indices must be checked.
Batch validated(Batch batch) {
  if (batch) check(batch->ValidateFull());
  return batch;
}

class IpcGroups : public RowGroups {
 public:
  void export_schema(ArrowSchema* out) const override { check(arrow::ExportSchema(*schema_, out)); }
  std::vector<std::uint64_t> sizes() const override { return sizes_; }

 protected:
  explicit IpcGroups(ByteSource source) : source_(std::move(source)) {}

  std::shared_ptr<SourceFile> file() const { return std::make_shared<SourceFile>(source_); }

  // The least that can be read to learn a batch's number of rows.
  std::vector<int> first_field() const {
    return std::vector(schema_->num_fields() > 0 ? 1U : 0U, 0);
  }

  std::shared_ptr<arrow::Schema> schema_;
  std::vector<std::uint64_t> sizes_;

 private:
  ByteSource source_;
};

// Writers often make small batches, and opening a reader costs the footer and the dictionaries. So
// a group is a run of batches.
class IpcFileGroups final : public IpcGroups {
 public:
  explicit IpcFileGroups(ByteSource source) : IpcGroups(std::move(source)) {
    constexpr std::uint64_t kLeastRows = 1U << 16;
    schema_ = open({})->schema();
    const auto reader = open(first_field());
    for (int batch = 0; batch < reader->num_record_batches(); ++batch) {
      if (sizes_.empty() || sizes_.back() >= kLeastRows) {
        sizes_.push_back(0);
        first_batches_.push_back(batch);
      }
      const Batch rows = value_of(reader->ReadRecordBatch(batch));
      check(rows->Validate());
      sizes_.back() += static_cast<std::uint64_t>(rows->num_rows());
    }
    first_batches_.push_back(reader->num_record_batches());
  }

  void export_rows(const Request& request, ArrowArrayStream* out) const override {
    const auto reader = open(request.fields);
    const int end = first_batches_.at(request.group + 1);
    export_batches(
        reader->schema(),
        [reader, end, next = first_batches_[request.group]]() mutable {
          return next < end ? validated(value_of(reader->ReadRecordBatch(next++))) : nullptr;
        },
        out);
  }

 private:
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> open(std::vector<int> fields) const {
    return value_of(
        arrow::ipc::RecordBatchFileReader::Open(file(), ipc_options(std::move(fields))));
  }

  std::vector<int> first_batches_;  // by group, and then the end
};

class IpcStreamGroups final : public IpcGroups {
 public:
  explicit IpcStreamGroups(ByteSource source) : IpcGroups(std::move(source)) {
    schema_ = open({})->schema();
    const auto reader = open(first_field());
    sizes_ = {0};
    while (const Batch rows = value_of(reader->Next())) {
      check(rows->Validate());
      sizes_[0] += static_cast<std::uint64_t>(rows->num_rows());
    }
  }

  void export_rows(const Request& request, ArrowArrayStream* out) const override {
    const auto reader = open(request.fields);
    export_batches(reader->schema(), [reader] { return validated(value_of(reader->Next())); }, out);
  }

 private:
  std::shared_ptr<arrow::ipc::RecordBatchStreamReader> open(std::vector<int> fields) const {
    return value_of(
        arrow::ipc::RecordBatchStreamReader::Open(file(), ipc_options(std::move(fields))));
  }
};

}  // namespace

std::unique_ptr<RowGroups> open_row_groups(Container container, ByteSource source) {
  if (container == Container::kParquet) return std::make_unique<ParquetGroups>(std::move(source));
  if (container == Container::kIpcFile) return std::make_unique<IpcFileGroups>(std::move(source));
  return std::make_unique<IpcStreamGroups>(std::move(source));
}

}  // namespace treering
