// Reads Parquet. A row group may be larger than memory, so its columns are decoded a page at a
// time.

#include <arrow/type_traits.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>

#include "arrow/tables/bands.h"
#include "arrow/tables/readers.h"
#include "arrow/tables/streams.h"

namespace treering {
namespace {

// For each column. A longer read bypasses the buffer.
constexpr std::int64_t kLocalBuffer = 4 << 10;
constexpr std::int64_t kRemoteBuffer = 4 << 20;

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

  std::uint64_t decoder_bytes(const Request& request) const override {
    const auto chunks = metadata_->RowGroup(static_cast<int>(request.group));
    std::uint64_t bytes = 0;
    for (const int field : request.fields) bytes += decoder_bytes(*chunks, field);
    return bytes;
  }

  void export_rows(const Request& request, ArrowArrayStream* out) const override {
    const auto chunks = metadata_->RowGroup(static_cast<int>(request.group));
    std::vector<Request> bands;
    std::uint64_t bytes = 0;
    for (const int field : request.fields) {
      const std::uint64_t more = decoder_bytes(*chunks, field);
      if (bands.empty() || bytes + more > request.memory) {
        bands.push_back({request.group, {}, request.batch_rows, request.threads});
        bytes = 0;
      }
      bands.back().fields.push_back(field);
      bytes += more;
    }
    if (bands.size() > 1) {
      return export_joined(
          bands.size(), [&](std::size_t band) { return read(bands[band]); }, request.scratch(),
          out);
    }
    const Batches batches = read(request);
    export_batches(batches->schema(), [batches] { return batches->Next(); }, out);
  }

 private:
  const parquet::arrow::SchemaField& field_at(int index) const {
    return whole_->manifest().schema_fields.at(static_cast<std::size_t>(index));
  }

  // A decoder holds a page as stored and unpacked, and a dictionary. Writers keep each near 1 MiB.
  std::uint64_t decoder_bytes(const parquet::RowGroupMetaData& chunks, int field) const {
    constexpr std::int64_t kPageBytes = 1 << 20;
    std::vector<int> leaves;
    add_leaves(field_at(field), leaves);
    std::int64_t bytes = 0;
    for (const int leaf : leaves) {
      const auto chunk = chunks.ColumnChunk(leaf);
      const std::int64_t stored = chunk->total_compressed_size();
      bytes += std::clamp<std::int64_t>(stored, 0, kPageBytes + (is_remote_ ? kRemoteBuffer : 0)) +
               std::clamp<std::int64_t>(chunk->total_uncompressed_size(), 0, kPageBytes) *
                   (chunk->has_dictionary_page() ? 2 : 1);
    }
    return static_cast<std::uint64_t>(bytes);
  }

  Batches read(const Request& request) const {
    const int group = static_cast<int>(request.group);
    const auto chunks = metadata_->RowGroup(group);
    parquet::ArrowReaderProperties to_arrow = conversion();
    to_arrow.set_batch_size(static_cast<std::int64_t>(request.batch_rows));
    to_arrow.set_use_threads(request.threads > 1);
    if (request.threads > 1)
      check(arrow::SetCpuThreadPoolCapacity(static_cast<int>(request.threads)));
    std::vector<int> leaves;
    for (const int index : request.fields) {
      const parquet::arrow::SchemaField& field = field_at(index);
      add_leaves(field, leaves);
      if (is_text(*field.field->type()) &&
          is_all_dictionary(*chunks->ColumnChunk(field.column_index)))
        to_arrow.set_read_dictionary(field.column_index, true);
    }
    parquet::ReaderProperties from_file(memory());
    from_file.set_page_checksum_verification(true);
    const auto is_short = [&](int leaf) {
      return chunks->ColumnChunk(leaf)->total_compressed_size() <= kRemoteBuffer;
    };
    if (is_remote_ && std::ranges::all_of(leaves, is_short)) {
      // Neighbouring columns are fetched together, by several requests at once.
      to_arrow.set_pre_buffer(true);
      to_arrow.set_cache_options(arrow::io::CacheOptions::Defaults());
    } else {
      from_file.enable_buffered_stream();
      from_file.set_buffer_size(is_remote_ ? kRemoteBuffer : kLocalBuffer);
    }
    struct Both {
      std::unique_ptr<parquet::arrow::FileReader> file;
      std::unique_ptr<arrow::RecordBatchReader> batches;  // it refers to `file`
    };
    const auto both = std::make_shared<Both>(open(from_file, to_arrow));
    both->batches = value_of(both->file->GetRecordBatchReader({group}, leaves));
    return {both, both->batches.get()};
  }

  // Spark writes timestamps as 96 bits, which may lie beyond the years that nanoseconds can count.
  static parquet::ArrowReaderProperties conversion() {
    parquet::ArrowReaderProperties properties(false);
    properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    properties.set_arrow_extensions_enabled(true);  // so that a kept UUID stays one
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

}  // namespace

std::unique_ptr<RowGroups> open_parquet(ByteSource source) {
  return std::make_unique<ParquetGroups>(std::move(source));
}

}  // namespace treering
