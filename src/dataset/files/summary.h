#pragma once

// Tells the user what was understood of the training data.

#include <cstdint>
#include <span>
#include <string>

#include "base/phrase.h"
#include "formats/roles.h"

namespace treering {

std::string describe_rows(std::uint64_t rows, std::uint64_t missing_cells, const Roles& roles,
                          const Schema& schema);

// To follow that: the guesses that the user might not expect.
std::string describe_guesses(const Dialect& dialect);

// Each warning is empty if there is no cause.
Phrase warn_of_identifiers(std::span<const std::uint32_t> features, const Schema& schema);
Phrase warn_of_stray_quotes(std::uint64_t swallowing_rows, const std::string& path);
Phrase warn_of_doubtful_header(const Dialect& dialect);
std::string warn_of_partitions(std::span<const DataFile> files, const Roles& roles);

}  // namespace treering
