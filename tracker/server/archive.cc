// The part of Tracker that holds the job's archive. It does not know what the bytes mean.

#include <algorithm>

#include "tracker/server/tracker.h"

namespace treering {

// A tracker in task 0 is lost with its workers, and without restarts nobody would follow them.
std::optional<std::uint64_t> Tracker::archive_size() const {
  if (options_.in_task_0 || options_.max_restarts == 0U) return std::nullopt;
  return archive_.size();
}

// A piece that leaves a gap was meant for an earlier connection, and will be sent again.
void Tracker::write_archive(std::uint32_t task, const message::ArchivePiece& piece) {
  if (task != archivist_ || piece.offset > archive_.size() ||
      piece.bytes.size() > kMaxArchiveBytes - piece.offset)
    return;
  archive_.resize(piece.offset);
  archive_.insert(archive_.end(), piece.bytes.begin(), piece.bytes.end());
  if (piece.offset / kArchivePieceBytes == archive_.size() / kArchivePieceBytes) return;
  send(members_[task].connection, message::ArchiveSize{archive_.size()});
}

void Tracker::read_archive(std::uint32_t task, const message::FetchArchive& request) {
  const auto first =
      archive_.begin() + static_cast<std::ptrdiff_t>(std::min(request.offset, archive_.size()));
  const auto last = first + std::min<std::ptrdiff_t>(archive_.end() - first, kArchivePieceBytes);
  send(members_[task].connection,
       message::ArchivePiece{request.offset, std::vector<std::byte>(first, last)});
}

}  // namespace treering
