#pragma once

// A chain of decoders turns a file's bytes into UTF-8 text. Each reads from the one before it.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "io/codecs.h"

namespace treering {

class Decoder {
 public:
  virtual ~Decoder() = default;

  // The next block, of a bounded size. It is empty only at the end.
  virtual std::string next() = 0;

  // How many of the file's own bytes have been read.
  virtual std::uint64_t stored_offset() const = 0;
};

// `read` fills its span from an offset, unless the file ends first, and returns the bytes read.
using ReadBytes = std::function<std::size_t(std::uint64_t, std::span<char>)>;
std::unique_ptr<Decoder> file_blocks(ReadBytes read);

// `name` is what messages call the file.
std::unique_ptr<Decoder> unpack(std::unique_ptr<Decoder> source, std::unique_ptr<Codec> codec,
                                std::string name);

// A byte that is not valid in `encoding` is refused with its line.
std::unique_ptr<Decoder> to_utf8(std::unique_ptr<Decoder> source, std::string encoding,
                                 std::string name);

// Refuses an encoding that iconv does not know, or in which a file cannot be read in parts.
void check_file_encoding(const std::string& name);

// Refuses the line at `place` because its byte `at` is a NUL, or is not valid in `encoding`.
[[noreturn]] void refuse_undecodable_line(const std::string& place, std::string_view line,
                                          std::size_t at, std::string_view encoding);

}  // namespace treering
