#pragma once

// A chain of decoders turns a file's bytes into UTF-8 text. Each reads from the one before it.

#include <memory>
#include <string>
#include <string_view>

namespace treering {

class Decoder {
 public:
  virtual ~Decoder() = default;

  // The next block, of a bounded size. It is empty only at the end.
  virtual std::string next() = 0;

  // An independent decoder that continues from the same place.
  virtual std::unique_ptr<Decoder> copy() const = 0;
};

// `name` is what messages call the file.
std::unique_ptr<Decoder> file_blocks(std::string path);
std::unique_ptr<Decoder> gunzip(std::unique_ptr<Decoder> source, std::string name);

// A byte that is not valid in `encoding` is refused with its line.
std::unique_ptr<Decoder> to_utf8(std::unique_ptr<Decoder> source, std::string encoding,
                                 std::string name);

// Refuses an encoding that iconv does not know, or in which a file cannot be read in parts.
void check_file_encoding(const std::string& name);

// Refuses the line at `place` because its byte `at` is a NUL, or is not valid in `encoding`.
[[noreturn]] void refuse_undecodable_line(const std::string& place, std::string_view line,
                                          std::size_t at, std::string_view encoding);

}  // namespace treering
