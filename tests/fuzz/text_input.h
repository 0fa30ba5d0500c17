#pragma once

// What the fuzzers of tables and libsvm have in common.

#include <sys/mman.h>

#include <cstdlib>
#include <span>

#include "base/error.h"
#include "base/system.h"
#include "formats/binding.h"
#include "formats/parsers.h"
#include "formats/sniff/sniff.h"

namespace treering {

inline FileSet source_of(std::span<const std::uint8_t> bytes, DataOptions options,
                         Descriptor& file) {
  file = Descriptor(::memfd_create("input", 0));
  if (!write_all(file.get(), {reinterpret_cast<const char*>(bytes.data()), bytes.size()}))
    std::abort();
  options.held_pipes["input"] = fmt::format("/proc/self/fd/{}", file.get());
  return sniff("input", options);
}

// Parses the file whole and in parts. Both must find the same rows, or both refuse it.
template <class Parse>
void compare_cuts(const DataFile& file, const Binding& binding, std::size_t cuts, Parse parse) {
  const auto rows_in = [&](std::size_t parts) -> std::optional<std::vector<std::string>> {
    std::vector<std::string> rows;
    try {
      for (std::size_t index = 0; index < parts; ++index) {
        const ChunkText chunk = RowFinder(file, binding.syntax, binding.data_start)
                                    .read(part_of(file->size(), parts, index));
        parse(chunk);
        for (const std::string_view row : chunk.rows()) rows.emplace_back(row);
      }
    } catch (const InputError&) {
      return std::nullopt;
    }
    return rows;
  };
  if (rows_in(1) != rows_in(cuts)) std::abort();
}

}  // namespace treering
