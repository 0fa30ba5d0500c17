#include "dataset/tables/arrow_stream.h"

#include <span>
#include <system_error>

#include "base/error.h"
#include "base/interrupt.h"

namespace treering {
namespace {

bool holds_rows(const ArrowSchema& schema) {
  return std::string_view(schema.format) == "+s" && kind_of(schema) != ValueKind::kVector;
}

std::size_t count_values(const ArrowArray& array) {
  std::size_t count = 0;
  for (const ArrowArray* child :
       std::span(array.children, static_cast<std::size_t>(array.n_children)))
    count += count_values(*child);
  return std::max(count, static_cast<std::size_t>(array.length));
}

void require_whole_rows(const ArrowColumn& batch) {
  for (std::size_t row = 0; batch.may_have_nulls() && row < batch.size(); ++row) {
    if (batch.is_null(row))
      refuse("the data has a struct that is null as a whole\n  next: give its fields as columns");
  }
}

}  // namespace

ArrowStream::ArrowStream(ArrowArrayStream& stream, bool is_column)
    : stream_(std::in_place, stream), schema_(std::make_shared<ArrowOwner<ArrowSchema>>()) {
  check(stream_->get_schema(&*stream_, schema_.get()));
  is_table_ = !is_column && holds_rows(*schema_);
}

ArrowStream::ArrowStream(ArrowSchema& schema, ArrowArray& only_batch, bool is_column)
    : only_batch_(std::make_unique<ArrowOwner<ArrowArray>>(only_batch)),
      schema_(std::make_shared<ArrowOwner<ArrowSchema>>(schema)),
      is_table_(!is_column && holds_rows(*schema_)) {}

void ArrowStream::check(int status) {
  if (status == 0 || !stream_) return;
  const char* const message = stream_->get_last_error(&*stream_);
  const std::string cause = message != nullptr ? message : std::generic_category().message(status);
  close();
  refuse("the data's Arrow stream failed: {}", cause);
}

void ArrowStream::close() {
  stream_.reset();
  only_batch_.reset();
}

ArrowStream::Batch ArrowStream::next_batch() {
  if (!stream_) return std::move(only_batch_);
  auto batch = std::make_unique<ArrowOwner<ArrowArray>>();
  check(stream_->get_next(&*stream_, batch.get()));
  if (batch->release != nullptr) return batch;
  close();
  return nullptr;
}

std::vector<ChunkedColumn> ArrowStream::read(std::optional<std::size_t> values) {
  const auto storage =
      std::make_shared<std::pair<std::shared_ptr<const void>, std::vector<Batch>>>();
  storage->first = schema_;
  std::vector<ChunkedColumn> columns(is_table_ ? static_cast<std::size_t>(schema_->n_children) : 1);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const ArrowSchema* const type = is_table_ ? schema_->children[i] : schema_.get();
    columns[i] = {
        .name = type->name != nullptr ? type->name : "", .type = type, .storage = storage};
  }
  for (std::size_t count = 0; !values || count < *values;) {
    check_interrupt();
    Batch next = next_batch();
    if (!next) break;
    if (next->length == 0) continue;
    const ArrowColumn batch(*schema_, *storage->second.emplace_back(std::move(next)));
    if (is_table_) require_whole_rows(batch);
    count += count_values(batch.array());
    for (std::size_t i = 0; i < columns.size(); ++i) {
      columns[i].chunks.push_back(is_table_ ? batch.field(i) : batch);
      columns[i].rows += batch.size();
    }
  }
  return columns;
}

}  // namespace treering
