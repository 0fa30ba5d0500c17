#include "base/encoding.h"

#include <iconv.h>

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

constexpr std::size_t kBlockBytes = 2048;

bool is_ascii(std::string_view bytes) {
  unsigned char bits = 0;
  for (const char c : bytes) bits |= static_cast<unsigned char>(c);
  return bits < 0x80;
}

// Copies a block, but only the first eight bytes or so of each run of ASCII. The copy is valid
// UTF-8 exactly if the block is. For a table with a few accents, it is a tenth of the length.
std::string_view shorten_ascii_runs(std::string_view block, std::span<char, kBlockBytes> out) {
  constexpr std::uint64_t kHighBits = 0x8080808080808080;
  std::size_t size = 0;
  std::uint64_t previous = 0;
  for (std::uint64_t word = 0; block.size() >= sizeof(word); previous = word) {
    std::memcpy(&word, std::to_address(block.begin()), sizeof(word));
    std::memcpy(&out[size], &word, sizeof(word));
    size += ((word | previous) & kHighBits) != 0 ? sizeof(word) : 0;
    block.remove_prefix(sizeof(word));
  }
  return {out.data(), size + block.copy(out.data() + size, block.size())};
}

// Whether all of a block is valid, by decoding it.
bool decodes(Converter& converter, std::string_view block) {
  constexpr wchar_t kLastCodePoint = 0x10FFFF;
  std::array<char, kBlockBytes> shortened;
  std::array<wchar_t, kBlockBytes> characters;
  std::string_view rest = shorten_ascii_runs(block, shortened);
  std::span<char> room(reinterpret_cast<char*>(characters.data()), sizeof(characters));
  converter.run(rest, room);
  // The GNU C library also decodes the numbers above Unicode's last character.
  wchar_t highest = 0;
  for (const wchar_t one : std::span(characters).first(kBlockBytes - room.size() / sizeof(wchar_t)))
    highest = std::max(highest, one);
  return rest.empty() && highest <= kLastCodePoint;
}

// The first bytes, up to a place that is not within a valid character.
std::string_view first_block(std::string_view bytes) {
  const auto continues = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80; };
  std::size_t end = kBlockBytes - 32;
  while (end < std::min(bytes.size(), kBlockBytes) && continues(bytes[end])) ++end;
  return bytes.substr(0, end);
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
  std::optional<Converter> converter;
  for (std::size_t valid = 0; valid < bytes.size();) {
    const std::string_view block = first_block(bytes.substr(valid));
    // Whole files pass through here. Most of their blocks are ASCII, and need no decoding.
    if (!is_ascii(block)) {
      if (!converter) converter.emplace("UTF-8", "WCHAR_T");
      if (!decodes(*converter, block)) return valid + convert(block, "UTF-8", "UTF-32LE").used;
    }
    valid += block.size();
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
