#include "io/decoders.h"

#include <algorithm>
#include <cstdint>

#include "base/encoding.h"
#include "base/error.h"
#include "base/phrase.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::size_t kBlockBytes = 1U << 15;

class FileBlocks final : public Decoder {
 public:
  explicit FileBlocks(ReadBytes read) : read_(std::move(read)) {}

  std::string next() override {
    std::string block(kBlockBytes, '\0');
    block.resize(read_(offset_, block));
    offset_ += block.size();
    return block;
  }

  std::uint64_t stored_offset() const override { return offset_; }

 private:
  ReadBytes read_;
  std::uint64_t offset_ = 0;
};

class Unpack final : public Decoder {
 public:
  Unpack(std::unique_ptr<Decoder> source, std::unique_ptr<Codec> codec, std::string name)
      : source_(std::move(source)), codec_(std::move(codec)), name_(std::move(name)) {}

  std::string next() override {
    std::string block(4 * kBlockBytes, '\0');
    std::size_t made = 0;
    while (made < block.size()) {
      const bool has_more = has_input();
      if (!has_more && between_members_) break;
      const Codec::Step step =
          codec_->unpack(std::string_view(input_).substr(used_), std::span(block).subspan(made));
      if (!step.error.empty()) refuse_stream(step.error);
      if (step.used + step.made == 0 && !step.ends_member)
        refuse_stream(has_more ? "it is damaged" : "it is cut short");
      used_ += step.used;
      made += step.made;
      between_members_ = step.ends_member;
    }
    block.resize(made);
    return block;
  }

  std::uint64_t stored_offset() const override { return source_->stored_offset(); }

 private:
  bool has_input() {
    while (true) {
      // Some writers pad their files with zeros.
      if (between_members_) used_ = std::min(input_.find_first_not_of('\0', used_), input_.size());
      if (used_ < input_.size()) return true;
      input_ = source_->next();
      used_ = 0;
      if (input_.empty()) return false;
    }
  }

  [[noreturn]] void refuse_stream(std::string_view cause) const {
    refuse("cannot unpack {}: {}\n  next: copy or compress it again", name_, cause);
  }

  std::unique_ptr<Decoder> source_;
  std::unique_ptr<Codec> codec_;
  std::string name_;
  std::string input_;
  std::size_t used_ = 0;
  bool between_members_ = false;
};

class ToUtf8 final : public Decoder {
 public:
  ToUtf8(std::unique_ptr<Decoder> source, std::string encoding, std::string name)
      : source_(std::move(source)), encoding_(std::move(encoding)), name_(std::move(name)) {}

  std::string next() override {
    while (true) {
      const std::string more = source_->next();
      if (more.empty() && pending_.empty()) return {};
      pending_ += more;
      Converted block = convert(pending_, encoding_);
      pending_.erase(0, block.used);
      count_line_ends(block.text);
      if (block.invalid || (more.empty() && block.used == 0)) refuse_after(block.text);
      if (!block.text.empty()) return std::move(block.text);
    }
  }

  std::uint64_t stored_offset() const override { return source_->stored_offset(); }

 private:
  void count_line_ends(std::string_view text) {
    // Counters of one byte let the loop vectorise well.
    for (std::size_t at = 0; at < text.size(); at += kBytesPerCount) {
      std::uint8_t feeds = 0;
      std::uint8_t returns = 0;
      for (const char c : text.substr(at, kBytesPerCount)) {
        feeds = static_cast<std::uint8_t>(feeds + (c == '\n' ? 1 : 0));
        returns = static_cast<std::uint8_t>(returns + (c == '\r' ? 1 : 0));
      }
      line_feeds_ += feeds;
      carriage_returns_ += returns;
    }
  }

  [[noreturn]] void refuse_after(const std::string& text) const {
    // The line is shown as far as it could be read, and then with a replacement character.
    const std::string line = text.substr(text.find_last_of("\r\n") + 1);
    refuse_undecodable_line(
        fmt::format("{}, line {}", name_, std::max(line_feeds_, carriage_returns_) + 1),
        line + "\uFFFD", line.size(), encoding_);
  }

  static constexpr std::size_t kBytesPerCount = 224;

  std::unique_ptr<Decoder> source_;
  std::string encoding_;
  std::string name_;
  std::string pending_;  // the start of a character
  std::uint64_t line_feeds_ = 0;
  std::uint64_t carriage_returns_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> file_blocks(ReadBytes read) {
  return std::make_unique<FileBlocks>(std::move(read));
}

std::unique_ptr<Decoder> unpack(std::unique_ptr<Decoder> source, std::unique_ptr<Codec> codec,
                                std::string name) {
  return std::make_unique<Unpack>(std::move(source), std::move(codec), std::move(name));
}

std::unique_ptr<Decoder> to_utf8(std::unique_ptr<Decoder> source, std::string encoding,
                                 std::string name) {
  return std::make_unique<ToUtf8>(std::move(source), std::move(encoding), std::move(name));
}

void check_file_encoding(const std::string& name) {
  if (!is_encoding(name)) {
    throw OptionError(
        phrase("this system has no encoding {}\n  next: give a name that `iconv -l` lists, as in "
               "{}, latin1, utf-16le or shift_jis",
               quote(name), Option{"encoding", "windows-1252"}));
  }
  // Workers start in the middle of a file, so a decoder must not depend on what came before. In
  // these encodings, a shift sequence changes the meaning of all that follows it.
  const std::string lower = lower_case(name);
  if (lower.find("2022") != std::string::npos || lower == "utf-7" || lower == "utf7" ||
      convert("一", std::string(kUtf8), name).text.starts_with('\x0E')) {
    throw OptionError(phrase("{} cannot be read in parts; convert the file with iconv",
                             Option{"encoding", lower}));
  }
}

void refuse_undecodable_line(const std::string& place, std::string_view line, std::size_t at,
                             std::string_view encoding) {
  constexpr std::size_t kBytesBefore = 50;
  std::size_t from = at - std::min(at, kBytesBefore);
  while (from < at && !is_utf8(line.substr(from, at - from))) ++from;
  const std::string shown = quote((from > 0 ? "..." : "") + std::string(line.substr(from)));
  if (line.substr(at).starts_with('\0')) {
    throw OptionError(
        phrase("{}: the line has a NUL byte: {}\n  next: remove it; or if the file is UTF-16, add "
               "{} or utf-16be. If it is not a text file, give CSV, TSV or libsvm",
               place, shown, Option{"encoding", "utf-16le"}));
  }
  throw OptionError(phrase(
      "{}: the line is not {}: {}\n  next: correct it; or if the file has another encoding, name "
      "that, as in {}",
      place, encoding, shown, Option{"encoding", "windows-1252"}));
}

}  // namespace treering
