#pragma once

#include <cstdint>

#include "dataset/dataset.h"
#include "formats/parsed_chunk.h"
#include "formats/roles.h"

namespace treering {

// One worker's encoded chunks as a set, whose first row is `first_row` among all workers'.
Dataset join_chunks(ParsedChunks chunks, std::uint64_t first_row, const RowForm& form,
                    const LabelRule& rule);

}  // namespace treering
