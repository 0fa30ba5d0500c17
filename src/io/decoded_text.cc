#include "io/decoded_text.h"

#include <algorithm>
#include <deque>
#include <list>

#include "base/cores.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "io/file.h"

namespace treering {
namespace {

// Threads ask for neighbouring chunks a little out of order, so a cursor remembers its latest text.
constexpr std::size_t kWindowBytesPerCore = 4U << 20;
constexpr std::size_t kLongestWindow = 512U << 20;
constexpr std::size_t kMostIdleCursors = 4;
constexpr std::size_t kHeadBytes = 256U << 10;  // every reader looks at the start of a file

}  // namespace

struct DecodedText::Cursor {
  const DecodedText* text = nullptr;
  std::unique_ptr<Decoder> decoder;
  Range window;                    // it ends where the decoder is
  std::deque<std::string> blocks;  // the text of `window`

  void shorten_window(std::size_t bytes) {
    for (; !blocks.empty() && window.size() > bytes; blocks.pop_front())
      window.begin += blocks.front().size();
  }
};

// Owns the cursors that were used last. A cursor takes megabytes, and there may be many files.
class DecodedText::RecentCursors {
 public:
  static RecentCursors& shared() {
    static auto* const cursors = new RecentCursors;  // a file may be closed while the process exits
    return *cursors;
  }

  // A null cursor only removes the text's older one.
  void put(const DecodedText& text, std::shared_ptr<Cursor> cursor) {
    const std::scoped_lock lock(mutex_);
    cursors_.remove_if([&](const auto& other) { return other->text == &text; });
    if (cursor) cursors_.push_front(std::move(cursor));
    std::size_t idle = 0;
    cursors_.remove_if(
        [&](const auto& other) { return other.use_count() == 1 && ++idle > kMostIdleCursors; });
  }

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<Cursor>> cursors_;
};

DecodedText::~DecodedText() { RecentCursors::shared().put(*this, nullptr); }

std::shared_ptr<DecodedText::Cursor> DecodedText::cursor_before(std::uint64_t offset) {
  std::shared_ptr<Cursor> cursor = cursor_.lock();
  if (window_bytes_ == 0) window_bytes_ = (usable_cores() + 1) * kWindowBytesPerCore;
  if (cursor && offset < cursor->window.begin) {
    // A near miss shows that the window is too short for this reader.
    if (const std::size_t back = cursor->window.end - offset; back < kLongestWindow)
      window_bytes_ = std::max(window_bytes_, 2 * back);
    cursor.reset();
  }
  window_bytes_ = std::min(window_bytes_, kLongestWindow);
  if (!cursor) cursor_ = cursor = std::make_shared<Cursor>(Cursor{this, open_()});
  RecentCursors::shared().put(*this, cursor);
  return cursor;
}

// Adds a block to the window, and to the spool if it is wanted. Returns false at the end.
bool DecodedText::advance(Cursor& cursor, const std::function<bool(Range)>& is_wanted) {
  check_interrupt();
  const std::uint64_t start = cursor.window.end;
  try {
    cursor.blocks.push_back(cursor.decoder->next());
  } catch (...) {
    cursor_.reset();  // its decoder may have lost some text
    throw;
  }
  const std::string& block = cursor.blocks.back();
  cursor.window.end += block.size();
  if (size_ && (block.empty() ? start != *size_ : cursor.window.end > *size_))
    refuse("{} changed while it was read{}", name_, kLeaveUnchanged);
  if (block.empty()) {
    cursor.blocks.pop_back();
    return false;
  }
  const bool is_kept = is_wanted({start, cursor.window.end}) && spool_.keep(start, block);
  cursor.shorten_window(std::max(block.size(), is_kept ? 0 : window_bytes_));
  return true;
}

std::uint64_t DecodedText::size(Range stored_bytes) {
  const std::scoped_lock lock(mutex_);
  if (size_) return *size_;
  const std::shared_ptr<Cursor> cursor = cursor_before(UINT64_MAX);
  const auto is_wanted = [&](Range text) {
    const std::uint64_t at = cursor->decoder->stored_offset();
    return text.begin < kHeadBytes || (at >= stored_bytes.begin && at <= stored_bytes.end);
  };
  while (advance(*cursor, is_wanted)) cursor->shorten_window(0);
  RecentCursors::shared().put(*this, nullptr);
  return size_.emplace(cursor->window.end);
}

// Adds the start of `wanted` to `out`, and returns how much. That is 0 only at the end of the text.
std::size_t DecodedText::append_decoded(Range wanted, Buffer<char>& out) {
  const std::shared_ptr<Cursor> cursor = cursor_before(wanted.begin);
  while (cursor->window.end <= wanted.begin) {
    if (!advance(*cursor, [&](Range text) { return text.end > wanted.begin; })) return 0;
  }
  auto block = cursor->blocks.end();
  std::uint64_t start = cursor->window.end;
  while (start > wanted.begin) start -= (--block)->size();
  const std::string_view text =
      std::string_view(*block).substr(wanted.begin - start, wanted.size());
  out.insert(out.end(), text.begin(), text.end());
  return text.size();
}

void DecodedText::append(std::uint64_t offset, std::size_t count, Buffer<char>& out) {
  std::unique_lock lock(mutex_);
  for (Range left{offset, std::min(offset + count, size_.value_or(UINT64_MAX))};
       left.begin < left.end;) {
    const Spool::Extent kept = spool_.find(left.begin);
    const std::size_t added =
        kept.size > 0 ? std::min(kept.size, left.size()) : append_decoded(left, out);
    if (added == 0) return;
    left.begin += added;
    if (kept.size == 0) continue;
    lock.unlock();
    out.resize(out.size() + added);
    if (read_at(kept.fd, kept.place, std::span(out).last(added)) != added) {
      fail(
          "cannot read the text of {} back from {}: {}\n  next: name another folder in scratch_dir "
          "or TMPDIR",
          name_, spool_.folder(), system_message());
    }
    lock.lock();
  }
}

}  // namespace treering
