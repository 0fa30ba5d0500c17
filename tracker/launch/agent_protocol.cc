#include "tracker/launch/agent_protocol.h"

namespace treering::agent {
namespace {

constexpr std::string_view kPrefix = "@treering ";
constexpr std::size_t kLongestLine = 32U << 20;
// A line cannot hold these bytes, so each is escaped as a backslash and the matching letter.
constexpr std::string_view kSpecial("\\\n\r\0", 4);
constexpr std::string_view kLetters = "\\nr0";

Bytes unescape(std::string_view text) {
  Bytes message;
  message.reserve(text.size());
  bool escaped = false;
  for (char c : text) {
    if (std::exchange(escaped, false)) {
      if (const std::size_t at = kLetters.find(c); at != std::string_view::npos) c = kSpecial[at];
    } else if (c == '\\') {
      escaped = true;
      continue;
    }
    message.push_back(static_cast<std::byte>(c));
  }
  return message;
}

}  // namespace

std::string to_line(std::span<const std::byte> message) {
  std::string line(kPrefix);
  for (const std::byte byte : message) {
    const auto c = static_cast<char>(byte);
    const std::size_t at = kSpecial.find(c);
    if (at != std::string_view::npos) line += '\\';
    line += at != std::string_view::npos ? kLetters[at] : c;
  }
  return line + '\n';
}

std::vector<Bytes> LineReader::add(std::string_view text) {
  std::vector<Bytes> messages;
  for (const char c : text) {
    if (c != '\n') {
      if (c != '\r') line_ += c;
      continue;
    }
    const std::string line = std::exchange(line_, {});
    if (const std::size_t mark = line.find(kPrefix); mark != std::string::npos) {
      messages.push_back(unescape(std::string_view(line).substr(mark + kPrefix.size())));
    }
  }
  if (line_.size() > kLongestLine) fail("received a line of more than {} bytes", kLongestLine);
  return messages;
}

}  // namespace treering::agent
