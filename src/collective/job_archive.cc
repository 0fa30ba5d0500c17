#include "collective/job_archive.h"

#include <algorithm>

#include "base/overloaded.h"

namespace treering {
namespace {

constexpr std::size_t kMaxBytesInFlight = 4 * kArchivePieceBytes;

// It stands before each entry, and is followed by the topic.
struct EntryHeader {
  std::uint64_t topic_size = 0;
  std::uint64_t entry_size = 0;

  auto fields() { return std::tie(topic_size, entry_size); }
};

}  // namespace

void JobArchive::hear(const TrackerMessage& incoming) {
  const Overloaded handle{[this](const message::Assignment& assignment) { on(assignment); },
                          [this](const message::Welcome& welcome) { on(welcome); },
                          [this](const message::ArchivePiece& piece) { on(piece); },
                          [this](const message::ArchiveSize& held) {
                            if (role_ == Role::kWriting) confirmed_ = std::min(held.size, sent_);
                          },
                          [](const auto& /*other*/) {}};
  std::visit(handle, incoming);
  send_pieces();
}

void JobArchive::on(const message::Assignment& assignment) {
  const bool writes = assignment.rank == 0 && assignment.archive_size;
  // In a generation that this worker missed, another one wrote.
  const bool is_next =
      std::exchange(generation_, assignment.generation) + 1 == assignment.generation;
  if (writes && is_next && role_ != Role::kNone) return;
  bytes_ = {};
  entries_.clear();
  role_ = writes ? Role::kFetching : Role::kNone;
  if (!writes) return;
  confirmed_ = assignment.archive_size.value_or(0);
  confirmed_ == 0 ? end_fetch() : send_(message::FetchArchive{0});
}

// Messages may have been lost with the last connection, and a restarted tracker holds nothing.
void JobArchive::on(const message::Welcome& welcome) {
  sent_ = confirmed_ = std::min(confirmed_, welcome.archive_size);
  if (role_ == Role::kFetching) send_(message::FetchArchive{bytes_.size()});
}

void JobArchive::on(const message::ArchivePiece& piece) {
  if (role_ != Role::kFetching || piece.offset != bytes_.size()) return;
  if (piece.bytes.empty() || piece.bytes.size() > kMaxArchiveBytes - bytes_.size())
    return end_fetch();
  bytes_.insert(bytes_.end(), piece.bytes.begin(), piece.bytes.end());
  send_(message::FetchArchive{bytes_.size()});
}

// The last writer may have been lost in the middle of an entry, which is then overwritten.
void JobArchive::end_fetch() {
  std::size_t whole = 0;
  while (bytes_.size() - whole >= sizeof(EntryHeader)) {
    const std::size_t start = whole + sizeof(EntryHeader);
    const auto [topic_size, entry_size] = decode<EntryHeader>(bytes_in({whole, start}));
    const std::size_t left = bytes_.size() - start;
    if (topic_size > left || entry_size > left - topic_size) break;
    const Bytes topic = bytes_in({start, start + topic_size});
    whole = start + topic_size + entry_size;
    entries_[{reinterpret_cast<const char*>(topic.data()), topic.size()}].push_back(
        {start + topic_size, whole});
  }
  bytes_.resize(whole);
  sent_ = confirmed_ = std::min(confirmed_, whole);
  role_ = Role::kWriting;
}

void JobArchive::send_pieces() {
  if (role_ != Role::kWriting) return;
  while (sent_ < bytes_.size() && sent_ - confirmed_ < kMaxBytesInFlight) {
    const Range piece{sent_, std::min(sent_ + kArchivePieceBytes, bytes_.size())};
    send_(message::ArchivePiece{piece.begin, bytes_in(piece)});
    sent_ = piece.end;
  }
}

Bytes JobArchive::bytes_in(Range range) const {
  return {bytes_.begin() + static_cast<std::ptrdiff_t>(range.begin),
          bytes_.begin() + static_cast<std::ptrdiff_t>(range.end)};
}

std::size_t JobArchive::count(const std::string& topic) const {
  const auto found = entries_.find(topic);
  return found == entries_.end() ? 0 : found->second.size();
}

Bytes JobArchive::entry(const std::string& topic, std::size_t index) const {
  return bytes_in(entries_.at(topic).at(index));
}

bool JobArchive::add(const std::string& topic, const Bytes& entry, std::size_t limit) {
  const std::size_t start = bytes_.size() + sizeof(EntryHeader) + topic.size();
  if (role_ != Role::kWriting) return true;
  if (start + entry.size() > limit) return false;
  const Bytes header = encode(EntryHeader{topic.size(), entry.size()});
  for (const auto part : {std::span(header), std::as_bytes(std::span(topic)), std::span(entry)})
    bytes_.insert(bytes_.end(), part.begin(), part.end());
  entries_[topic].push_back({start, bytes_.size()});
  send_pieces();
  return true;
}

}  // namespace treering
