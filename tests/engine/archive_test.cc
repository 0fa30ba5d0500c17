#include "collective/job_archive.h"
#include "unit/support.h"

namespace treering {
namespace {

Bytes entry_of(std::size_t index) {
  Bytes entry(index * 90'001, static_cast<std::byte>(index));
  return entry;
}

// A JobArchive whose messages the test holds back, and a tracker's side of them.
struct Writer {
  Writer(std::uint32_t generation, Bytes& at_tracker) : held(at_tracker) {
    archive.hear(message::Assignment{.generation = generation, .archive_size = held.size()});
  }

  void deliver(std::size_t most = SIZE_MAX) {
    for (; most > 0 && !sent.empty(); --most) {
      const WorkerMessage next = sent.front();
      sent.pop_front();
      if (const auto* piece = std::get_if<message::ArchivePiece>(&next)) {
        ASSERT_LE(piece->offset, held.size());
        held.resize(piece->offset);
        held.insert(held.end(), piece->bytes.begin(), piece->bytes.end());
        archive.hear(message::ArchiveSize{held.size()});
      } else {
        const std::size_t offset = std::get<message::FetchArchive>(next).offset;
        const auto piece_bytes =
            std::span(held).subspan(offset, std::min(held.size() - offset, kArchivePieceBytes));
        archive.hear(message::ArchivePiece{offset, {piece_bytes.begin(), piece_bytes.end()}});
      }
    }
  }

  Bytes& held;
  std::deque<WorkerMessage> sent;
  JobArchive archive{[this](const WorkerMessage& message) { sent.push_back(message); }};
};

TEST(JobArchive, ASuccessorFindsTheWholeEntriesWhereverTheWriterWasLost) {
  for (std::size_t delivered = 0; delivered < 20; ++delivered) {
    Bytes held;
    Writer first(1, held);
    for (std::size_t i = 0; i < 8; ++i) first.archive.add("rounds", entry_of(i));
    ASSERT_LT(std::get<message::ArchivePiece>(first.sent.back()).offset, first.archive.size() / 2)
        << "only a few pieces are in flight";
    first.deliver(delivered);
    Writer second(2, held);
    second.deliver();
    for (std::size_t i = second.archive.count("rounds"); i < 8; ++i)
      second.archive.add("rounds", entry_of(i));
    second.deliver();
    Writer third(3, held);
    third.deliver();
    ASSERT_EQ(third.archive.count("rounds"), 8U);
    for (std::size_t i = 0; i < 8; ++i)
      ASSERT_TRUE(third.archive.entry("rounds", i) == entry_of(i));
  }
}

TEST(JobArchive, RefillsARestartedTrackerAndKeepsToItsLimit) {
  Bytes held;
  Writer writer(1, held);
  EXPECT_TRUE(writer.archive.add("a", entry_of(20)));
  EXPECT_FALSE(writer.archive.add("b", entry_of(2), entry_of(21).size()));
  writer.deliver();
  const Bytes before = std::exchange(held, {});
  writer.archive.hear(message::Welcome{});
  writer.deliver();
  EXPECT_TRUE(held == before);
  EXPECT_EQ(writer.archive.count("b"), 0U);
}

}  // namespace
}  // namespace treering
