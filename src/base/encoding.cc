#include "base/encoding.h"

#include <iconv.h>
#include <utf8cpp/utf8/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/error.h"

namespace treering {
namespace {

// Owns one of iconv's conversion descriptors.
class Converter {
 public:
  Converter(const char* from, const char* to) : handle_(::iconv_open(to, from)) {}
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  ~Converter() {
    if (is_open()) ::iconv_close(handle_);
  }

  bool is_open() const { return reinterpret_cast<std::intptr_t>(handle_) != -1; }

  // Removes what it converts from `input`, and what it fills from `output`. Returns iconv's reason
  // to stop early, or 0.
  int run(std::string_view& input, std::span<char>& output) {
    if (!is_open()) fail("cannot convert text: {}", system_message());
    char* from = const_cast<char*>(std::to_address(input.begin()));
    char* to = output.data();
    std::size_t left = input.size();
    std::size_t room = output.size();
    const int reason = ::iconv(handle_, &from, &left, &to, &room) == SIZE_MAX ? errno : 0;
    // Some encodings hold a letter back, in case an accent follows it.
    ::iconv(handle_, nullptr, nullptr, &to, &room);
    input.remove_prefix(input.size() - left);
    output = output.last(room);
    return reason;
  }

 private:
  iconv_t handle_;
};

constexpr std::ptrdiff_t kStepBytes = 16;

bool step_is_ascii(const char* at) {
  std::array<std::uint64_t, 2> words;
  std::memcpy(words.data(), at, kStepBytes);
  return ((words[0] | words[1]) & 0x8080808080808080) == 0;
}

}  // namespace

std::optional<std::string> marked_encoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with(kByteOrderMark)) return std::string(kUtf8);
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";
  return std::nullopt;
}

bool is_encoding(const std::string& name) {
  // An empty name would mean the locale's encoding, which may differ between workers.
  return !name.empty() && Converter(name.c_str(), "UTF-8").is_open();
}

Converted convert(std::string_view bytes, const std::string& from, const std::string& to) {
  Converted result{std::string(4 * bytes.size(), '\0')};
  std::string_view rest = bytes;
  std::span<char> room(result.text);
  result.invalid = Converter(from.c_str(), to.c_str()).run(rest, room) == EILSEQ;
  result.used = bytes.size() - rest.size();
  result.text.resize(result.text.size() - room.size());
  return result;
}

std::size_t utf8_prefix(std::string_view bytes) {
  const char* const begin = std::to_address(bytes.begin());
  const char* const end = begin + bytes.size();
  // Whole files pass through here, and most of their text is ASCII, which needs no validation.
  for (const char* at = begin; at != end;) {
    while (end - at >= kStepBytes && step_is_ascii(at)) at += kStepBytes;
    // The range ends in front of an ASCII byte, so it never cuts a valid character.
    const char* const stop = std::find_if(at + std::min(end - at, kStepBytes), end,
                                          [](unsigned char c) { return c < 0x80; });
    at = utf8::find_invalid(at, stop);
    if (at != stop) return static_cast<std::size_t>(at - begin);
  }
  return bytes.size();
}

std::string decode_file(std::string_view bytes, const std::string& path) {
  const std::string encoding = marked_encoding(bytes).value_or(std::string(kUtf8));
  Converted converted = convert(bytes, encoding);
  if (converted.used < bytes.size()) {
    refuse("{} line {}: the text is not {}; save the file as UTF-8", path,
           std::ranges::count(converted.text, '\n') + 1, encoding);
  }
  if (converted.text.starts_with(kByteOrderMark)) converted.text.erase(0, kByteOrderMark.size());
  return std::move(converted.text);
}

}  // namespace treering
