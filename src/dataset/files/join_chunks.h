#pragma once

#include <cstdint>

#include "dataset/dataset.h"
#include "formats/parsed_chunk.h"
#include "formats/roles.h"

namespace treering {

// Joins one worker's encoded chunks into a Dataset, whose first global row is `first_row`.
Dataset join_chunks(ParsedChunks chunks, std::uint64_t first_row, const RowForm& form,
                    const LabelRule& rule);

}  // namespace treering
