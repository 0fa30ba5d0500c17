#pragma once

// Turns bytes into UTF-8 text. The C library's iconv decodes, and UTF8-CPP validates. An
// encoding is never guessed: it is a byte-order mark's, or the user's, or else UTF-8.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace treering {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kUtf8 = "UTF-8";

// The encoding that a byte-order mark at the start of `bytes` names, if there is one.
std::optional<std::string> marked_encoding(std::string_view bytes);

// Whether iconv knows an encoding by this name.
bool is_encoding(const std::string& name);

struct Converted {
  std::string text;
  std::size_t used = 0;  // bytes of the input
  bool invalid = false;  // the rest starts with a wrong byte, not just an unfinished character
};

// Converts as much of `bytes` as is valid. Both encodings must be known to iconv.
Converted convert(std::string_view bytes, const std::string& from,
                  const std::string& to = std::string(kUtf8));

// The length of the longest prefix of `bytes` that is valid UTF-8.
std::size_t utf8_prefix(std::string_view bytes);

// A whole file's text, without its byte-order mark. An error names `path` and the line.
std::string decode_file(std::string_view bytes, const std::string& path);

}  // namespace treering
