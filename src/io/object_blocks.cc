#include "io/object_blocks.h"

#include <algorithm>
#include <future>
#include <list>
#include <mutex>

#include "base/buffer.h"
#include "base/interrupt.h"
#include "base/range.h"

namespace treering {
namespace {

// The first block is short, since the heads of all files are read long before the rest.
constexpr std::size_t kHeadBytes = 160U << 10;
constexpr std::size_t kBlockBytes = 4U << 20;
constexpr std::size_t kSpareBlocks = 2;  // kept besides one for each thread that is reading
constexpr std::size_t kMostBlocks = 4096;

Range block_around(std::uint64_t offset, std::uint64_t size) {
  if (offset < kHeadBytes) return {0, std::min(kHeadBytes, size)};
  const std::uint64_t start = offset / kBlockBytes * kBlockBytes;
  return {std::max(start, kHeadBytes), std::min(start + kBlockBytes, size)};
}

using Block = std::shared_future<Buffer<char>>;

class Cache {
 public:
  Block fetch(const Object& object, Range bytes) {
    std::promise<Buffer<char>> promise;
    std::unique_lock lock(mutex_);
    const auto is_wanted = [&](const Entry& entry) {
      return entry.object == &object && entry.bytes.begin == bytes.begin;
    };
    if (const auto found = std::ranges::find_if(entries_, is_wanted); found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->block;
    }
    const Block block = promise.get_future().share();
    entries_.push_front({&object, bytes, block});
    drop_oldest();
    lock.unlock();
    try {
      Buffer<char> content(bytes.size());
      read_object(object, bytes.begin, content);
      promise.set_value(std::move(content));
    } catch (...) {
      promise.set_exception(std::current_exception());
      lock.lock();
      entries_.remove_if(is_wanted);
    }
    return block;
  }

  void forget(const Object& object) {
    const std::scoped_lock lock(mutex_);
    entries_.remove_if([&](const Entry& entry) { return entry.object == &object; });
  }

  std::atomic<std::size_t> readers = 0;

 private:
  struct Entry {
    const Object* object;
    Range bytes;
    Block block;
  };

  void drop_oldest() {
    std::size_t held = 0;
    for (const Entry& entry : entries_) held += entry.bytes.size();
    const std::size_t room = (kSpareBlocks + readers) * kBlockBytes;
    for (; held > room || entries_.size() > kMostBlocks; entries_.pop_back())
      held -= entries_.back().bytes.size();
  }

  std::mutex mutex_;
  std::list<Entry> entries_;  // the most recently used comes first
};

// It is never destroyed, since a file may be closed while the process exits.
Cache& cache() {
  static auto* const shared = new Cache;
  return *shared;
}

}  // namespace

ObjectBlocks::~ObjectBlocks() { cache().forget(object_); }

std::size_t ObjectBlocks::read(std::uint64_t offset, std::span<char> out) const {
  const std::uint64_t end = std::clamp(object_.size, offset, offset + out.size());
  const auto count_down = [](Cache* shared) { --shared->readers; };
  ++cache().readers;
  const std::unique_ptr<Cache, decltype(count_down)> shared(&cache());
  // Another thread is likely to be downloading the first block, so this one starts with the last.
  std::vector<std::pair<Range, Block>> blocks;
  for (std::uint64_t at = end; at > offset; at = blocks.back().first.begin) {
    const Range bytes = block_around(at - 1, object_.size);
    blocks.emplace_back(bytes, shared->fetch(object_, bytes));
    if (blocks.back().second.wait_for(Seconds(0)) == std::future_status::ready)
      blocks.back().second.get();  // a failure ends the read at once
  }
  for (const auto& [bytes, block] : blocks) {
    while (block.wait_for(Seconds(kInterruptSeconds)) != std::future_status::ready)
      check_interrupt();
    const Range wanted{std::max(offset, bytes.begin), std::min(end, bytes.end)};
    std::ranges::copy(std::span(block.get()).subspan(wanted.begin - bytes.begin, wanted.size()),
                      out.subspan(wanted.begin - offset).begin());
  }
  return end - offset;
}

}  // namespace treering
