// Records in plain text with a checksum, for TREERING_ENCRYPTION=off.

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "net/record_link.h"

namespace treering {
namespace {

struct Header {
  std::uint32_t length = 0;
  // This is checked at once, since a damaged length could make us wait for bytes that never come.
  std::uint32_t inverse_of_length = 0;
  // Its seed counts the records, so one that is lost, repeated or out of order fails too.
  std::uint64_t checksum = 0;
};

class CheckedLink final : public RecordLink {
 public:
  CheckedLink(std::unique_ptr<Link> wire, const LinkKey& key, Side side)
      : RecordLink(std::move(wire)),
        send_seed_(checksum(std::as_bytes(std::span(key)), side == Side::kDialler ? 0 : 1)),
        receive_seed_(checksum(std::as_bytes(std::span(key)), side == Side::kDialler ? 1 : 0)) {}

 private:
  static constexpr std::size_t kLongestRecord = sizeof(Header) + kBatchBytes;

  std::size_t seal(std::span<const std::byte> bytes) override {
    bytes = bytes.first(std::min(bytes.size(), kBatchBytes));
    const auto length = static_cast<std::uint32_t>(bytes.size());
    const Header header{length, ~length, checksum(bytes, send_seed_++)};
    queue(std::as_bytes(std::span(&header, 1)));
    queue(bytes);
    return length;
  }

  std::size_t open(std::span<std::byte> bytes) override {
    while (checked_ == 0 && !check_next_record()) {
      if (!read_more()) return 0;
    }
    const std::size_t count = std::min(checked_, bytes.size());
    std::memcpy(bytes.data(), &incoming_[begin_], count);
    begin_ += count;
    checked_ -= count;
    return count;
  }

  // Returns false if the record has not arrived whole.
  bool check_next_record() {
    Header header;
    if (end_ - begin_ < sizeof(header)) return false;
    std::memcpy(&header, &incoming_[begin_], sizeof(header));
    if (header.length != ~header.inverse_of_length || header.length == 0 ||
        header.length > kBatchBytes)
      report_damage();
    if (end_ - begin_ < sizeof(header) + header.length) return false;
    begin_ += sizeof(header);
    if (checksum({&incoming_[begin_], header.length}, receive_seed_++) != header.checksum)
      report_damage();
    checked_ = header.length;
    return true;
  }

  bool read_more() {
    if (begin_ == end_ || begin_ > kLongestRecord) {
      std::memmove(incoming_.data(), incoming_.data() + begin_, end_ - begin_);
      end_ -= std::exchange(begin_, 0);
    }
    const std::size_t more = read_wire(std::span(incoming_).subspan(end_));
    end_ += more;
    return more > 0;
  }

  std::uint64_t send_seed_;
  std::uint64_t receive_seed_;
  Buffer<std::byte> incoming_ = Buffer<std::byte>(2 * kLongestRecord);
  std::size_t begin_ = 0;  // the unread bytes in `incoming_`
  std::size_t end_ = 0;
  std::size_t checked_ = 0;  // how many of them have passed the check
};

}  // namespace

std::unique_ptr<RecordLink> checked_link(std::unique_ptr<Link> wire, const LinkKey& key,
                                         Side side) {
  return std::make_unique<CheckedLink>(std::move(wire), key, side);
}

}  // namespace treering
