#include "net/record_link.h"

#include <cstring>

namespace treering {

// Bytes count as sent only when their records have left whole, so the caller keeps calling until
// the peer can check them.
std::size_t RecordLink::send(std::span<const std::byte> bytes) {
  if (bytes.empty()) return 0;
  if (sealed_ == 0) sealed_ = seal(bytes);
  return flush() ? std::exchange(sealed_, 0) : 0;
}

std::size_t RecordLink::receive(std::span<std::byte> bytes) {
  std::size_t received = 0;
  while (received < bytes.size()) {
    const std::size_t more = open(bytes.subspan(received));
    // What the peer sent before it closed the link still counts.
    if (more == 0 && received == 0) require_wire();
    if (more == 0) break;
    received += more;
  }
  return received;
}

void RecordLink::queue(std::span<const std::byte> sealed) {
  const std::size_t before = queued_.size();
  queued_.resize(before + sealed.size());
  std::memcpy(&queued_[before], sealed.data(), sealed.size());
}

bool RecordLink::flush() {
  flushed_ += wire_->send(std::span(queued_).subspan(flushed_));
  if (flushed_ < queued_.size()) return false;
  queued_.clear();
  flushed_ = 0;
  return true;
}

std::size_t RecordLink::read_wire(std::span<std::byte> bytes) noexcept {
  try {
    return wire_error_ ? 0 : wire_->receive(bytes);
  } catch (...) {
    wire_error_ = std::current_exception();
    return 0;
  }
}

void RecordLink::require_wire() const {
  if (wire_error_) std::rethrow_exception(wire_error_);
}

// No record starts with these bytes, so the other end reports damage too, and not just our close.
void RecordLink::report_damage() {
  std::array<std::byte, 16> no_record{};
  no_record.fill(std::byte{0xFF});
  try {
    wire_->send(no_record);
  } catch (const LinkBroken&) {  // NOLINT(bugprone-empty-catch): the damage is the cause
  }
  throw LinkBroken(kDamagedOnTheWay);
}

}  // namespace treering
