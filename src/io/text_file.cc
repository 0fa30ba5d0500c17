#include "io/text_file.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/memory_budget.h"
#include "base/phrase.h"
#include "base/text.h"
#include "io/decoded_text.h"
#include "io/object_blocks.h"

namespace treering {
namespace {

using namespace std::string_view_literals;

void refuse_other_formats(const std::string& name, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kUnpackers = {
      {{"\xFD\x37zXZ\0"sv, "xz -dc"},
       {"BZh91AY&SY"sv, "bzip2 -dc"},
       {"\x04\x22\x4D\x18"sv, "lz4 -dc"}}};
  for (const auto& [magic, command] : kUnpackers) {
    if (!start.starts_with(magic)) continue;
    throw OptionError(phrase(
        "{} is compressed, but not with gzip or zstd\n  next: unpack it, or pipe `{}` into {}",
        name, command, Option{"data", "-"}));
  }
  if (start.starts_with("PAR1\x15"))
    refuse(
        "{} is Parquet, but is compressed or lies among text files\n  next: give it as it was "
        "written, and only with other Parquet files",
        name);
  if (start.starts_with("PK\x03\x04"))
    refuse("{} is a zip archive or a workbook, not a text file; unzip it, or save it as CSV", name);
}

[[noreturn]] void refuse_as_shorter(const std::string& name) {
  refuse("{} became shorter while it was read", name);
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

TextFile::TextFile(Stored stored, std::optional<std::string> encoding)
    : stored_(std::move(stored)), encoding_(std::move(encoding)) {
  if (const auto url = ObjectUrl::parse(stored_.path))
    object_ = std::make_unique<ObjectBlocks>(Object{*url, stored_.size, stored_.version});
}

TextFile::~TextFile() = default;

// A local file is opened each time, as there may be more files than descriptors.
std::size_t TextFile::read_bytes(std::uint64_t offset, std::span<char> out) const {
  return object_ ? object_->read(offset, out) : read_file_at(stored_.path, offset, out);
}

void TextFile::look_at_start() const {
  const std::scoped_lock lock(mutex_);
  if (looked_) return;
  DecodedText::Open open = [this] {
    return file_blocks(std::bind_front(&TextFile::read_bytes, this));
  };
  std::string start = open()->next();
  bool plain = true;
  const auto add = [&](const auto& step) {
    open = [step, before = std::move(open)] { return step(before()); };
    start = open()->next();
    plain = false;
  };
  if (const std::string magic = start.substr(0, 4); codec_for(magic))
    add([this, magic](auto source) { return unpack(std::move(source), codec_for(magic), name()); });
  refuse_other_formats(name(), start);
  const std::string encoding = marked_encoding(start).value_or(encoding_.value_or("utf-8"));
  if (const std::string lower = lower_case(encoding); lower != "utf-8" && lower != "utf8")
    add([this, encoding](auto source) { return to_utf8(std::move(source), encoding, name()); });
  carriage_returns_ = ends_lines_with_carriage_returns(start);
  if (!plain) {
    decoded_ = std::make_unique<DecodedText>(std::move(open), name(),
                                             spool_folder_.value_or(MemoryBudget().folder()));
  }
  looked_ = true;
}

void TextFile::spool_in(std::string folder) const {
  const std::scoped_lock lock(mutex_);
  spool_folder_ = std::move(folder);
}

// Some parts of a file are compressed better than others, and readers look past their own part.
void TextFile::expect_reads(Range stored_bytes) const {
  const std::size_t margin = stored_.size / 32 + (2U << 20);
  const std::scoped_lock lock(mutex_);
  expected_ = {stored_bytes.begin - std::min(stored_bytes.begin, margin),
               stored_bytes.end + margin};
}

std::uint64_t TextFile::size() const {
  look_at_start();
  if (!decoded_) return stored_.size;
  std::unique_lock lock(mutex_);
  const Range expected = expected_;
  lock.unlock();
  return decoded_->size(expected);
}

void TextFile::append_raw(std::uint64_t offset, std::size_t count, Buffer<char>& out) const {
  if (decoded_) return decoded_->append(offset, count, out);
  count = std::min(count, stored_.size - std::min(offset, stored_.size));
  out.resize(out.size() + count);
  if (read_bytes(offset, std::span(out).last(count)) != count) refuse_as_shorter(name());
}

// The caller knows which bytes it needs, so an object's are not read in blocks.
void TextFile::read_stored(std::uint64_t offset, std::span<char> out) const {
  if (object_ && offset + out.size() <= stored_.size)
    return read_object(object_->object(), offset, out);
  if (read_bytes(offset, out) != out.size()) refuse_as_shorter(name());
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
