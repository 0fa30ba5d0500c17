#pragma once

// Adapters between the callbacks of io/arrow_tables.h and Arrow's streams.

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/iterator.h>

#include <algorithm>

#include "arrow/results.h"
#include "io/arrow_tables.h"

namespace treering {

using Batch = std::shared_ptr<arrow::RecordBatch>;

// Arrow's default allocator keeps what is freed, which would count against a memory limit.
inline arrow::MemoryPool* memory() { return arrow::system_memory_pool(); }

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

class SinkStream final : public arrow::io::OutputStream {
 public:
  explicit SinkStream(ByteSink out) : out_(std::move(out)) {}

  // Arrow writes a footer even for a writer that is only destroyed.
  void discard_the_rest() {
    out_ = [](std::string_view /*bytes*/) {};
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<std::int64_t> Tell() const override { return written_; }

  using OutputStream::Write;
  arrow::Status Write(const void* data, std::int64_t count) override {
    try {
      out_({static_cast<const char*>(data), static_cast<std::size_t>(count)});
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }
    written_ += count;
    return arrow::Status::OK();
  }

 private:
  ByteSink out_;
  std::int64_t written_ = 0;
};

// `next` returns null at the end. It may throw, as Parquet's decoders do.
template <class Next>
void export_batches(std::shared_ptr<arrow::Schema> schema, const Next& next,
                    ArrowArrayStream* out) {
  auto batches = arrow::MakeFunctionIterator([next = Next(next)]() mutable -> arrow::Result<Batch> {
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

}  // namespace treering
