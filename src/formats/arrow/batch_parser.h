#pragma once

#include <span>

#include "formats/arrow/field_binding.h"
#include "formats/parsed_chunk.h"

namespace treering {

// Like `parse_table`, for consecutive batches of a Parquet or Arrow IPC file that start at its row
// `first_row`. Their types say what the columns are, so nothing is guessed from the values. A bad
// value is refused with its file, row and column.
ParsedChunk parse_batches(std::span<const HeldColumn> batches, const DataFile& file,
                          std::uint64_t first_row, const FieldBinding& binding,
                          const ParseRules& rules);

}  // namespace treering
