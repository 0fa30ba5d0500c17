#pragma once

// Both refuse a bad line with its file, line and column.

#include "data/files.h"
#include "data/parsed_chunk.h"
#include "data/roles.h"

namespace treering {

ParsedChunk parse_table(const ChunkText& chunk, const Binding& binding, const ParseRules& rules);
ParsedChunk parse_libsvm(const ChunkText& chunk, const ParseRules& rules);

}  // namespace treering
