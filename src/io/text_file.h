#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "base/range.h"
#include "io/file.h"

namespace treering {

class DecodedText;
class ObjectBlocks;

// A file's text, which can be read from any place in it, however it is compressed or encoded.
// Offsets count the bytes of that text. Lines end with LF or CRLF. Threads may share it.
class TextFile {
 public:
  struct Stored {
    std::string name;  // for messages
    std::string path;  // or the URL of an object
    std::uint64_t size = 0;
    Descriptor held;      // keeps `path` alive, if that is a copy of a pipe
    std::string version;  // only an object has one
  };

  // Opens nothing yet. A byte-order mark overrides `encoding`, and the default is UTF-8.
  TextFile(Stored stored, std::optional<std::string> encoding);
  ~TextFile();

  const std::string& name() const { return stored_.name; }
  std::uint64_t stored_size() const { return stored_.size; }
  const std::string& version() const { return stored_.version; }
  bool is_remote() const { return object_ != nullptr; }

  // Fills `out` with the bytes as they are stored, for a format that is not text.
  void read_stored(std::uint64_t offset, std::span<char> out) const;

  // Chooses where decoded text is kept. It has no effect after the first read of text.
  void spool_in(std::string folder) const;

  // Says that only the text of about these stored bytes will be read, so that no other is kept on
  // the scratch disk. It has no effect after `size`, and never limits what can be read.
  void expect_reads(Range stored_bytes) const;

  // The first call decodes all of a compressed or encoded file.
  std::uint64_t size() const;

  // Adds `count` bytes to `out`, unless the text ends first. Returns whether it had that many.
  bool append(std::uint64_t offset, std::size_t count, Buffer<char>& out) const;

  // Refuses the first line that is not UTF-8, or has a NUL byte. `lines` are whole lines of this
  // file, from `offset` on. Whoever uses text from `append` calls this first.
  void require_text(std::string_view lines, std::uint64_t offset) const;

  // "train.csv, line 12". It counts from the top of the file, so it is for errors only.
  std::string place_of(std::uint64_t offset) const;

 private:
  void look_at_start() const;
  std::size_t read_bytes(std::uint64_t offset, std::span<char> out) const;
  void append_raw(std::uint64_t offset, std::size_t count, Buffer<char>& out) const;

  Stored stored_;
  std::optional<std::string> encoding_;
  std::unique_ptr<const ObjectBlocks> object_;  // null for a local file
  mutable std::mutex mutex_;
  mutable bool looked_ = false;                   // whether `look_at_start` has run
  mutable bool carriage_returns_ = false;         // lines end with a bare CR
  mutable std::unique_ptr<DecodedText> decoded_;  // null for plain text
  mutable std::optional<std::string> spool_folder_;
  mutable Range expected_{0, SIZE_MAX};
};

using DataFile = std::shared_ptr<const TextFile>;

}  // namespace treering
