#include "io/text_file.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/interrupt.h"
#include "base/phrase.h"
#include "base/text.h"
#include "io/decoders.h"

namespace treering {
namespace {

using namespace std::string_view_literals;

// Each saved state of a decoder takes about 60 kB.
constexpr std::uint64_t kBytesBetweenMarks = 2U << 20;

void refuse_other_formats(const std::string& name, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kUnpackers = {
      {{"\x28\xB5\x2F\xFD"sv, "zstd -dc"},
       {"\xFD\x37zXZ\0"sv, "xz -dc"},
       {"BZh91AY&SY"sv, "bzip2 -dc"},
       {"\x04\x22\x4D\x18"sv, "lz4 -dc"}}};
  for (const auto& [magic, command] : kUnpackers) {
    if (!start.starts_with(magic)) continue;
    throw OptionError(
        phrase("{} is compressed, but not with gzip\n  next: unpack it, or pipe `{}` into {}", name,
               command, Option{"data", "-"}));
  }
  if (start.starts_with("PAR1\x15"))
    refuse(
        "{} is Parquet, but is compressed or lies among text files\n  next: give it as it was "
        "written, and only with other Parquet files",
        name);
  if (start.starts_with("PK\x03\x04"))
    refuse("{} is a zip archive or a workbook, not a text file; unzip it, or save it as CSV", name);
}

// True if a bare CR ends more lines than LF does, outside quotes. The separator is not known yet.
bool ends_lines_with_carriage_returns(std::string_view start) {
  if (start.find('\r') == std::string_view::npos) return false;
  if (start.find('\n') == std::string_view::npos) return true;
  if (start.starts_with(kByteOrderMark)) start.remove_prefix(kByteOrderMark.size());
  std::ptrdiff_t lead = 0;
  bool quoted = false;
  bool comment = false;
  for (std::size_t i = 0; i < start.size(); ++i) {
    const char before = i > 0 ? start[i - 1] : '\n';
    if (!quoted && (before == '\n' || before == '\r')) comment = start[i] == '#';
    if (start[i] == '"' && !comment)
      quoted = !quoted && "\n\r,;\t| \""sv.find(before) != std::string_view::npos;
    if (quoted) continue;
    if (start[i] == '\n') --lead;
    if (start[i] == '\r' && start.substr(i + 1, 1) != "\n") ++lead;
  }
  return lead > 0;
}

}  // namespace

void TextFile::look_at_start() const {
  const std::scoped_lock lock(mutex_);
  if (looked_) return;
  std::unique_ptr<Decoder> decoder = file_blocks(stored_.path);
  std::string start = decoder->copy()->next();
  bool plain = true;
  const auto add = [&](std::unique_ptr<Decoder> step) {
    decoder = std::move(step);
    start = decoder->copy()->next();
    plain = false;
  };
  if (start.starts_with("\x1F\x8B")) add(gunzip(std::move(decoder), name()));
  refuse_other_formats(name(), start);
  const std::string encoding = marked_encoding(start).value_or(encoding_.value_or("utf-8"));
  if (const std::string lower = lower_case(encoding); lower != "utf-8" && lower != "utf8")
    add(to_utf8(std::move(decoder), encoding, name()));
  carriage_returns_ = ends_lines_with_carriage_returns(start);
  if (plain) {
    size_ = stored_.size;
  } else {
    marks_[0] = std::move(decoder);
  }
  looked_ = true;
}

std::uint64_t TextFile::size() const {
  look_at_start();
  const std::scoped_lock lock(mutex_);
  if (size_) return *size_;
  const std::unique_ptr<Decoder> decoder = marks_.at(0)->copy();
  std::uint64_t size = 0;
  while (const std::size_t more = decoder->next().size()) {
    check_interrupt();
    size += more;
    if (size >= marks_.rbegin()->first + kBytesBetweenMarks) marks_[size] = decoder->copy();
  }
  return size_.emplace(size);
}

// Returns the last saved decoder at or before `offset`, and moves `offset` back to its place.
// Returns null for plain text.
std::unique_ptr<Decoder> TextFile::decoder_before(std::uint64_t& offset) const {
  const std::scoped_lock lock(mutex_);
  if (marks_.empty()) return nullptr;
  const auto& [place, decoder] = *std::prev(marks_.upper_bound(offset));
  offset = place;
  return decoder->copy();
}

void TextFile::append_raw(std::uint64_t offset, std::size_t count, Buffer<char>& out) const {
  std::uint64_t at = offset;
  if (const std::unique_ptr<Decoder> decoder = decoder_before(at)) {
    for (const std::uint64_t end = offset + count; at < end;) {
      const std::string block = decoder->next();
      if (block.empty()) return;
      const std::size_t first = std::min(std::max(at, offset) - at, block.size());
      out.insert(out.end(), block.data() + first, block.data() + std::min(end - at, block.size()));
      at += block.size();
      // Without new marks, each read within a long preamble would decode from the top.
      const std::scoped_lock lock(mutex_);
      if (at >= marks_.rbegin()->first + kBytesBetweenMarks) marks_[at] = decoder->copy();
    }
    return;
  }
  count = std::min(count, stored_.size - std::min(offset, stored_.size));
  out.resize(out.size() + count);
  read_stored(offset, std::span(out).last(count));
}

void TextFile::read_stored(std::uint64_t offset, std::span<char> out) const {
  if (read_file_at(stored_.path, offset, out) != out.size())
    refuse("{} became shorter while it was read", name());
}

bool TextFile::append(std::uint64_t offset, std::size_t count, Buffer<char>& out) const {
  look_at_start();
  const std::size_t held = out.size();
  // One extra byte tells a bare CR from a CRLF.
  append_raw(offset, count + 1, out);
  for (std::size_t i = held; carriage_returns_ && i < out.size(); ++i) {
    if (out[i] == '\r' && (i + 1 == out.size() || out[i + 1] != '\n')) out[i] = '\n';
  }
  out.resize(std::min(out.size(), held + count));
  return out.size() == held + count;
}

void TextFile::require_text(std::string_view lines, std::uint64_t offset) const {
  const std::size_t wrong = utf8_prefix(lines.substr(0, lines.find('\0')));
  if (wrong == lines.size()) return;
  const std::size_t start = lines.rfind('\n', wrong) + 1;
  const std::size_t end = lines.find_first_of("\r\n", wrong);
  refuse_undecodable_line(place_of(offset + wrong), lines.substr(start, end - start), wrong - start,
                          kUtf8);
}

std::string TextFile::place_of(std::uint64_t offset) const {
  constexpr std::size_t kBlockBytes = 4U << 20;
  Buffer<char> block;
  std::ptrdiff_t line = 1;
  for (std::uint64_t at = 0; at < offset; at += kBlockBytes) {
    block.clear();
    append(at, std::min(kBlockBytes, offset - at), block);
    line += std::ranges::count(block, '\n');
  }
  return fmt::format("{}, line {}", name(), line);
}

}  // namespace treering
