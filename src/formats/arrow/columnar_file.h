#pragma once

// Parquet and Arrow IPC files, as batches of Arrow arrays. What Arrow reports as an error is
// refused here with the file's name.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/arrow/callback_failure.h"
#include "formats/arrow/column.h"
#include "io/arrow_tables.h"
#include "io/text_file.h"

namespace treering {

// Tells by the first bytes. Returns nothing for any other format.
std::optional<Container> container_of(const TextFile& file);

// Some rows of a batch or of one of its columns, and what keeps them alive.
struct HeldColumn {
  ArrowColumn column;
  std::shared_ptr<const void> owner;
};

// Threads may share it.
class ColumnarFile {
 public:
  // Reads the footer. A file that is not recognised is tried as `expected`, and so is any object in
  // a store, to save a request.
  ColumnarFile(DataFile file, Container expected);

  const DataFile& file() const { return file_; }
  const ArrowSchema& schema() const { return schema_; }
  std::size_t fields() const { return static_cast<std::size_t>(schema_.n_children); }
  const ArrowSchema& field(std::size_t index) const { return *schema_.children[index]; }

  std::optional<std::size_t> find_field(std::string_view name) const;

  const std::vector<std::uint64_t>& starts() const { return starts_; }
  std::uint64_t rows() const { return starts_.back(); }
  std::size_t groups() const { return starts_.size() - 1; }
  Range rows_of(std::size_t group) const { return {starts_[group], starts_[group + 1]}; }

  std::uint64_t decoder_bytes(const RowGroups::Request& request) const;

  // Reads some fields of one row group, forwards only. The file must outlive its calls.
  class Cursor {
   public:
    Cursor(const ColumnarFile& file, RowGroups::Request request);

    // The row of the file that comes next.
    std::uint64_t position() const { return position_; }

    // Returns structs with the requested fields. `rows` must not start before `position()`.
    std::vector<HeldColumn> take(Range rows);

   private:
    struct Batch;

    void next_batch();

    const ColumnarFile& file_;
    ArrowOwner<ArrowArrayStream> stream_;
    std::shared_ptr<ArrowOwner<ArrowSchema>> schema_;
    std::shared_ptr<Batch> batch_;
    std::uint64_t position_;
    Range batch_rows_;
  };

 private:
  [[noreturn]] void refuse_content(std::string_view cause) const;
  template <class Call>
  void guarded(Call call) const;

  DataFile file_;
  Container container_;
  std::unique_ptr<RowGroups> groups_;
  ArrowOwner<ArrowSchema> schema_;
  std::vector<std::uint64_t> starts_ = {0};  // of each group, and then the end

  std::shared_ptr<CallbackFailure> failure_ = std::make_shared<CallbackFailure>();
};

}  // namespace treering
