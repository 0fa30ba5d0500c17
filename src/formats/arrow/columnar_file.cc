#include "formats/arrow/columnar_file.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "io/arrow_module.h"

namespace treering {
namespace {

using namespace std::string_view_literals;

std::string_view name_of(Container container) {
  return container == Container::kParquet ? "Parquet" : "Arrow IPC";
}

}  // namespace

std::optional<Container> container_of(const TextFile& file) {
  std::array<char, 8> bytes{};
  if (file.stored_size() < bytes.size()) return std::nullopt;
  file.read_stored(0, bytes);
  const std::string_view start(bytes.data(), bytes.size());
  if (start == "ARROW1\0\0"sv) return Container::kIpcFile;
  if (start.starts_with("\xFF\xFF\xFF\xFF") && start.back() == '\0') return Container::kIpcStream;
  // A text file may start with these letters, but would not end with them and a length.
  if (!start.starts_with("PAR1") && !start.starts_with("PARE")) return std::nullopt;
  if (start[4] == '\x15') return Container::kParquet;
  file.read_stored(file.stored_size() - bytes.size(), bytes);
  const std::string_view end(bytes.data(), bytes.size());
  return end.substr(3, 4) == "\0PAR"sv ? std::optional(Container::kParquet) : std::nullopt;
}

void ColumnarFile::refuse_content(std::string_view cause) const {
  failure_->rethrow();
  refuse("cannot read {} as {}: {}\n  next: check that it is whole, or write it again",
         file_->name(), name_of(container_), printable(trim(cause.substr(0, cause.find('\n')))));
}

template <class Call>
void ColumnarFile::guarded(Call call) const {
  try {
    call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    refuse_content(error.what());
  }
}

ColumnarFile::ColumnarFile(DataFile file, Container expected)
    : file_(std::move(file)),
      container_(file_->is_remote() ? expected : container_of(*file_).value_or(expected)) {
  const auto& tables = *static_cast<const ArrowTables*>(
      load_arrow_module("tables", fmt::format("{} is {}", file_->name(), name_of(container_))));
  const auto read = failure_->watching(std::bind_front(&TextFile::read_stored, file_));
  guarded([&] {
    groups_ = tables.open(container_, {file_->stored_size(), read, file_->is_remote()});
    groups_->export_schema(&schema_);
    for (const std::uint64_t size : groups_->sizes()) starts_.push_back(rows() + size);
  });
  constexpr std::uint64_t kMostRows = std::uint64_t{1} << 40;
  if (!std::ranges::is_sorted(starts_) || rows() > kMostRows)
    refuse_content("it claims too many rows");
}

std::optional<std::size_t> ColumnarFile::find_field(std::string_view name) const {
  for (std::size_t index = 0; index < fields(); ++index) {
    if (field(index).name == name) return index;
  }
  return std::nullopt;
}

std::uint64_t ColumnarFile::decoder_bytes(const RowGroups::Request& request) const {
  std::uint64_t bytes = 0;
  guarded([&] { bytes = groups_->decoder_bytes(request); });
  return bytes;
}

struct ColumnarFile::Cursor::Batch {
  std::shared_ptr<const ArrowSchema> schema;
  ArrowOwner<ArrowArray> array;
};

ColumnarFile::Cursor::Cursor(const ColumnarFile& file, RowGroups::Request request)
    : file_(file),
      schema_(std::make_shared<ArrowOwner<ArrowSchema>>()),
      position_(file.rows_of(request.group).begin),
      batch_rows_{position_, position_} {
  request.scratch = [&, make = request.scratch] {
    Scratch scratch;
    file.failure_->watching([&] { scratch = make(); })();
    return Scratch{file.failure_->watching(scratch.append), file.failure_->watching(scratch.read)};
  };
  file.guarded([&] { file.groups_->export_rows(request, &stream_); });
  if (stream_.get_schema(&stream_, schema_.get()) != 0)
    file.refuse_content(stream_.get_last_error(&stream_));
}

void ColumnarFile::Cursor::next_batch() {
  check_interrupt();
  batch_ = std::make_shared<Batch>(schema_);
  if (const int code = stream_.get_next(&stream_, &batch_->array); code != 0) {
    if (code == ENOMEM) throw std::bad_alloc();
    file_.refuse_content(stream_.get_last_error(&stream_));
  }
  if (batch_->array.release == nullptr) file_.refuse_content("it has fewer rows than it claims");
  batch_rows_ = {batch_rows_.end, batch_rows_.end + static_cast<std::size_t>(batch_->array.length)};
}

std::vector<HeldColumn> ColumnarFile::Cursor::take(Range rows) {
  std::vector<HeldColumn> parts;
  for (position_ = rows.begin; position_ < rows.end;) {
    while (batch_rows_.end <= position_) next_batch();
    const std::size_t end = std::min(rows.end, batch_rows_.end);
    const ArrowColumn whole(*schema_, batch_->array);
    parts.push_back(
        {whole.slice({position_ - batch_rows_.begin, end - batch_rows_.begin}), batch_});
    position_ = end;
  }
  if (position_ == batch_rows_.end) batch_.reset();
  return parts;
}

}  // namespace treering
