#include "arrow/tables/bands.h"

#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>

#include "arrow/tables/streams.h"

namespace treering {
namespace {

struct Band {
  Batches reader;
  Batch rest;  // of the last batch read

  // Returns how many rows are at hand, which is 0 only at the end.
  std::int64_t fill() {
    while (!rest || rest->num_rows() == 0) {
      rest = value_of(reader->Next());
      if (!rest) return 0;
    }
    return rest->num_rows();
  }
};

// Writes the batches at the end of the file, and returns a reader of that copy.
Batches park(const Batches& batches, const std::shared_ptr<SinkStream>& file,
             const Scratch& scratch) {
  const auto start = static_cast<std::uint64_t>(value_of(file->Tell()));
  const auto writer = value_of(arrow::ipc::MakeStreamWriter(file, batches->schema()));
  while (const Batch batch = value_of(batches->Next())) check(writer->WriteRecordBatch(*batch));
  check(writer->Close());
  const auto read = [start, read = scratch.read](std::uint64_t offset, std::span<char> out) {
    read(start + offset, out);
  };
  const auto size = static_cast<std::uint64_t>(value_of(file->Tell())) - start;
  return value_of(arrow::ipc::RecordBatchStreamReader::Open(
      std::make_shared<SourceFile>(ByteSource{size, read})));
}

}  // namespace

void export_joined(std::size_t bands, const std::function<Batches(std::size_t)>& read,
                   const Scratch& scratch, ArrowArrayStream* out) {
  const auto file = std::make_shared<SinkStream>(scratch.append);
  std::vector<Band> parked;
  arrow::FieldVector fields;
  for (std::size_t band = 0; band < bands; ++band) {
    parked.push_back({park(read(band), file, scratch)});
    std::ranges::copy(parked.back().reader->schema()->fields(), std::back_inserter(fields));
  }
  const auto schema = arrow::schema(std::move(fields));
  const auto next = [schema, parked]() mutable -> Batch {
    std::int64_t rows = INT64_MAX;
    for (Band& band : parked) rows = std::min(rows, band.fill());
    if (rows == 0) return nullptr;
    arrow::ArrayVector columns;
    for (Band& band : parked) {
      const bool is_all = band.rest->num_rows() == rows;
      const Batch part = is_all ? band.rest : band.rest->Slice(0, rows);
      std::ranges::copy(part->columns(), std::back_inserter(columns));
      band.rest = is_all ? nullptr : band.rest->Slice(rows);
    }
    return arrow::RecordBatch::Make(schema, rows, std::move(columns));
  };
  export_batches(schema, next, out);
}

}  // namespace treering
