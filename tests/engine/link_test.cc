#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "base/serial.h"
#include "net/record_link.h"

namespace treering {
namespace {

// One direction of a connection in memory.
struct Stream {
  std::deque<std::byte> bytes;
  std::size_t capacity = SIZE_MAX;
  bool is_closed = false;
};

class MemoryWire final : public Link {
 public:
  MemoryWire(Stream& out, Stream& in) : out_(out), in_(in) {}

  std::size_t send(std::span<const std::byte> bytes) override {
    const auto taken = bytes.first(std::min(bytes.size(), out_.capacity - out_.bytes.size()));
    out_.bytes.insert(out_.bytes.end(), taken.begin(), taken.end());
    return taken.size();
  }

  std::size_t receive(std::span<std::byte> bytes) override {
    if (in_.bytes.empty() && in_.is_closed) throw LinkBroken("closed");
    const auto end = in_.bytes.begin() + std::min(std::ssize(bytes), std::ssize(in_.bytes));
    const auto count = std::copy(in_.bytes.begin(), end, bytes.begin()) - bytes.begin();
    in_.bytes.erase(in_.bytes.begin(), end);
    return static_cast<std::size_t>(count);
  }

  int descriptor() const override { return -1; }

 private:
  Stream& out_;
  Stream& in_;
};

using MakeLink = decltype(&tls_link);

struct Pair {
  explicit Pair(MakeLink make, const LinkKey& listeners_key = {1})
      : dialler(make(std::make_unique<MemoryWire>(forth, back), {1}, Side::kDialler)),
        listener(make(std::make_unique<MemoryWire>(back, forth), listeners_key, Side::kListener)) {
    for (int flight = 0; flight < 2; ++flight) {
      dialler->establish();
      listener->establish();
    }
  }

  Stream forth;
  Stream back;
  std::unique_ptr<RecordLink> dialler;
  std::unique_ptr<RecordLink> listener;
};

Bytes random_bytes(std::size_t count) {
  std::mt19937_64 random(count);
  Bytes bytes(count);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  return bytes;
}

std::string error_on_receiving(Link& link) {
  Bytes room(1000);
  try {
    return fmt::format("{} bytes came", link.receive(room));
  } catch (const LinkBroken& broken) {
    return broken.what();
  }
}

class Records : public testing::TestWithParam<bool> {
 protected:
  static MakeLink make() { return GetParam() ? tls_link : checked_link; }
};
INSTANTIATE_TEST_SUITE_P(Encrypted, Records, testing::Bool());

TEST_P(Records, CarryAnyPiecesThroughAnyWindow) {
  const Bytes sent = random_bytes(400'000);
  for (const std::size_t window : {97U, 16'400U, 70'000U, 1'000'000U}) {
    Pair pair(make());
    pair.forth.capacity = window;
    std::mt19937_64 random(window);
    const auto piece = [&] { return 1 + random() % (random() % 2 == 0 ? 100 : 100'000); };
    Bytes received(sent.size());
    std::span<const std::byte> unsent = sent;
    std::size_t offered = 0;
    for (std::span<std::byte> room = received; !room.empty();) {
      offered = std::min(unsent.size(), offered + piece());
      const std::size_t taken = pair.dialler->send(unsent.first(offered));
      unsent = unsent.subspan(taken);
      offered -= taken;
      room = room.subspan(pair.listener->receive(room.first(std::min(room.size(), piece()))));
    }
    EXPECT_TRUE(received == sent) << window;
  }
}

// No further byte arrives here, so a longer length must be found without waiting for them.
TEST_P(Records, EveryFlippedBitIsFoundAtOnceAndBothEndsSaySo) {
  const Bytes sent = random_bytes(5);
  for (std::size_t bit = 0, bits = 1; bit < bits; ++bit) {
    Pair pair(make());
    ASSERT_EQ(pair.dialler->send(sent), sent.size());
    bits = 8 * pair.forth.bytes.size();
    pair.forth.bytes[bit / 8] ^= std::byte{1} << bit % 8;
    ASSERT_EQ(error_on_receiving(*pair.listener), kDamagedOnTheWay) << bit;
    ASSERT_EQ(error_on_receiving(*pair.dialler), kDamagedOnTheWay) << bit;
  }
}

TEST_P(Records, ARepeatedOrReflectedRecordIsDamage) {
  for (const bool is_reflected : {false, true}) {
    Pair pair(make());
    pair.dialler->send(random_bytes(5));
    const std::deque<std::byte> record = pair.forth.bytes;
    ASSERT_EQ(error_on_receiving(*pair.listener), "5 bytes came");
    (is_reflected ? pair.back : pair.forth).bytes = record;
    EXPECT_EQ(error_on_receiving(is_reflected ? *pair.dialler : *pair.listener), kDamagedOnTheWay);
  }
}

TEST_P(Records, WholeRecordsArriveBeforeACloseAndACutOneNever) {
  Pair pair(make());
  pair.dialler->send(random_bytes(5));
  pair.dialler->send(random_bytes(7));
  pair.forth.bytes.pop_back();
  pair.forth.is_closed = true;
  EXPECT_EQ(error_on_receiving(*pair.listener), "5 bytes came");
  EXPECT_EQ(error_on_receiving(*pair.listener), "closed");
}

TEST_P(Records, OnlyTlsHidesTheText) {
  Pair pair(make());
  const Bytes sent = random_bytes(16);
  pair.dialler->send(sent);
  EXPECT_EQ(std::ranges::search(pair.forth.bytes, sent).empty(), GetParam());
}

TEST(Tls, AnotherKeyFailsTheHandshake) { EXPECT_THROW(Pair(tls_link, {2}), LinkBroken); }

TEST(Tls, ALongLivedLinkChangesItsKey) {
  Pair pair(tls_link);
  const Bytes sent = random_bytes(1);
  std::size_t updates = 0;
  for (std::size_t record = 0, usual = 0; record < 70'000; ++record) {
    pair.dialler->send(sent);
    if (record == 0) usual = pair.forth.bytes.size();
    updates += pair.forth.bytes.size() > usual ? 1 : 0;
    ASSERT_EQ(error_on_receiving(*pair.listener), "1 bytes came");
  }
  EXPECT_EQ(updates, 1U);
}

}  // namespace
}  // namespace treering
