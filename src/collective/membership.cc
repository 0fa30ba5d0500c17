#include "collective/membership.h"

#include <algorithm>

#include "base/overloaded.h"

namespace treering {

message::Join Membership::greeting(const Address& own, Clock::time_point now) const {
  message::Join join = self_;
  join.peer.address = own;
  if (!welcomed_) return join;
  message::Standing& standing =
      join.standing.emplace(message::Standing{.job = assignment_.job,
                                              .generation = assignment_.generation,
                                              .stage = stage_,
                                              .established = established_,
                                              .restarts = assignment_.restarts,
                                              .lines = std::max(lines_, assignment_.lines_shown)});
  if (assignment_.generation == 0) return join;
  standing.job_seconds = assignment_.job_seconds + seconds_between(assigned_, now);
  standing.faults = faults_;
  for (const Peer& peer : assignment_.peers) standing.tasks.push_back(peer.task);
  return join;
}

void Membership::hear(const TrackerMessage& incoming, Clock::time_point now) {
  const Overloaded apply{
      [this](const message::Welcome& welcome) {
        welcome_ = welcome;
        welcomed_ = true;
        faults_ = welcome.faults;
      },
      [](const message::Heartbeat& /*answer*/) {},
      [](const message::Status& /*not asked for*/) {},
      [](const message::ArchivePiece& /*for JobArchive*/) {},
      [](const message::ArchiveSize& /*for JobArchive*/) {},
      [&](const message::Assignment& assignment) {
        if (assignment.rank >= assignment.peers.size())
          fail("the tracker gave a rank out of range");
        assignment_ = assignment;
        faults_ = assignment.faults;
        assigned_ = now;
        if (self_.task == kAnyTask) self_.task = assignment.peers[assignment.rank].task;
        stage_ = message::Stage::kWorking;
      },
      [this](const message::GenerationOver& over) {
        // Not beyond our own: a restarted tracker may use a later number again.
        last_over_ = std::max(last_over_, std::min(over.generation, assignment_.generation));
      },
      [this](const message::Done& /*done*/) { done_ = true; },
      [this](const message::Dismissed& dismissed) { failure_ = dismissed.failure; },
      [this](const message::Failed& failed) {
        failure_ = failed.failure;
        job_failed_ = true;
      }};
  std::visit(apply, incoming);
}

void Membership::tell(const WorkerMessage& outgoing) {
  const auto reach = [this](message::Stage stage, std::uint32_t generation) {
    if (generation == assignment_.generation) stage_ = stage;
  };
  const Overloaded note{
      [&](const message::Broken& broken) { reach(message::Stage::kWaiting, broken.generation); },
      [&](const message::Finished& last) { reach(message::Stage::kFinished, last.generation); },
      [this](const message::Resumed& /*resumed*/) { established_ = true; },
      [this](const message::Line& line) { lines_ = line.number + 1; },
      [](const auto& /*other*/) {}};
  std::visit(note, outgoing);
}

}  // namespace treering
