#pragma once

// The parsers of tables and of libsvm. Both refuse a bad line with its file, line and column.

#include "base/phrase.h"
#include "formats/binding.h"
#include "formats/csv/row_finder.h"
#include "formats/parsed_chunk.h"

namespace treering {

ParsedChunk parse_table(const ChunkText& chunk, const Binding& binding, const ParseRules& rules);
ParsedChunk parse_libsvm(const ChunkText& chunk, const RowForm& form, const ParseRules& rules);

// pandas writes 7.0 in any integer column with a gap, which may be so in only some of the files.
std::string_view without_zero_fraction(std::string_view cell);

// The query id that the parser finds in a line. It is empty if the line is no row, or is refused.
std::string query_in_table(std::string_view line, const Binding& binding);
std::string_view query_in_libsvm(std::string_view line);

// The warning about a ParsedChunk's `swallowing_rows`. It is empty if there are none.
Phrase warn_of_stray_quotes(std::uint64_t swallowing_rows, const std::string& path);

}  // namespace treering
