#pragma once

// A Parquet decoder takes megabytes for each column, so a wide table's may not all fit in memory.
// Its columns are then decoded a band at a time into a scratch file, and read back side by side.

#include <arrow/record_batch.h>

#include <functional>
#include <memory>

#include "io/arrow_tables.h"

namespace treering {

using Batches = std::shared_ptr<arrow::RecordBatchReader>;

// `read(band)` gives some columns of the same rows. Only one of its results lives at a time.
void export_joined(std::size_t bands, const std::function<Batches(std::size_t)>& read,
                   const Scratch& scratch, ArrowArrayStream* out);

}  // namespace treering
