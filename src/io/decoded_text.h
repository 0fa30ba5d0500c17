#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/buffer.h"
#include "base/range.h"
#include "io/decoders.h"
#include "io/spool.h"

namespace treering {

// Gives access to any part of a text that can only be decoded from the top. What is decoded goes to
// a spool, so it is decoded once. What the spool has not kept is decoded again, in one more pass if
// reads come roughly in order. Memory is bounded either way. Threads may share it.
class DecodedText {
 public:
  using Open = std::function<std::unique_ptr<Decoder>()>;

  // `name` is what messages call the file.
  DecodedText(Open open, std::string name, std::string spool_folder)
      : open_(std::move(open)), name_(std::move(name)), spool_(std::move(spool_folder)) {}
  DecodedText(const DecodedText&) = delete;
  DecodedText& operator=(const DecodedText&) = delete;
  ~DecodedText();

  // The first call decodes everything, and spools the text that comes from these stored bytes.
  std::uint64_t size(Range stored_bytes);

  // Adds `count` bytes to `out`, unless the text ends first.
  void append(std::uint64_t offset, std::size_t count, Buffer<char>& out);

 private:
  struct Cursor;
  class RecentCursors;

  std::shared_ptr<Cursor> cursor_before(std::uint64_t offset);
  bool advance(Cursor& cursor, const std::function<bool(Range)>& is_wanted);
  std::size_t append_decoded(Range wanted, Buffer<char>& out);

  Open open_;
  std::string name_;
  std::mutex mutex_;
  Spool spool_;
  std::weak_ptr<Cursor> cursor_;
  std::size_t window_bytes_ = 0;
  std::optional<std::uint64_t> size_;
};

}  // namespace treering
