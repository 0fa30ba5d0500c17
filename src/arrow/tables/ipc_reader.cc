// Reads Arrow IPC files and streams.

#include <arrow/ipc/reader.h>

#include "arrow/tables/readers.h"
#include "arrow/tables/streams.h"

namespace treering {
namespace {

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
  // Batches are read whole, so there is no choice to inform.
  std::uint64_t decoder_bytes(const Request& /*request*/) const override { return 0; }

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

std::unique_ptr<RowGroups> open_ipc_file(ByteSource source) {
  return std::make_unique<IpcFileGroups>(std::move(source));
}

std::unique_ptr<RowGroups> open_ipc_stream(ByteSource source) {
  return std::make_unique<IpcStreamGroups>(std::move(source));
}

}  // namespace treering
