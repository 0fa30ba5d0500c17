// `treering predict`, alone or as a worker of a job.
//
// In a job, each worker scores its shard into a temporary file. Rank 0 then joins these parts in
// order, so the output is that of one process. A lost worker costs only its own part.

#include <filesystem>

#include "base/cores.h"
#include "base/log.h"
#include "base/system.h"
#include "cli/predict/scorer.h"
#include "cluster/find_job.h"
#include "collective/agree.h"
#include "collective/session.h"
#include "io/file.h"
#include "io/file_list.h"

namespace treering {
namespace {

void check_output(const PredictCommand& command) {
  if (!command.output) return;
  check_writable(*command.output);
  check_apart(*command.output, {command.data, command.model});
}

void predict_alone(const PredictCommand& command) {
  check_output(command);
  const Scorer scorer(command);
  scorer.give_notices();
  std::optional<AtomicFile> file;
  if (command.output) file.emplace(*command.output);
  const auto writer = scorer.writer(
      false, [&](std::string_view bytes) { file ? file->write(bytes) : write_result(bytes); });
  ThreadPool pool(usable_cores());
  scorer.conclude(scorer.score({}, *writer, pool));
  if (file) file->commit();
}

// One worker's results, in a temporary file with no name.
class Part {
 public:
  Part() : folder_(scratch_folder()), fd_(nameless_file(folder_)) {
    if (!fd_) fail_to_write();
  }

  void write(std::string_view bytes) {
    if (!write_all(fd_.get(), bytes)) fail_to_write();
    size_ += bytes.size();
  }

  // It may be read as long as this object lives.
  DataFile file() const {
    return std::make_shared<TextFile>(
        TextFile::Stored{"a worker's results in " + folder_,
                         fmt::format("/proc/self/fd/{}", fd_.get()), size_},
        std::nullopt);
  }

 private:
  [[noreturn]] void fail_to_write() const {
    fail(
        "cannot keep a worker's results in {}: {}\n  next: set TMPDIR to a folder with room for "
        "them",
        folder_, system_message());
  }

  std::string folder_;
  Descriptor fd_;
  std::uint64_t size_ = 0;
};

class PredictWorker {
 public:
  PredictWorker(const PredictCommand& command, Session& session)
      : command_(command), session_(session) {}

  void work(Group& group) {
    check_together(group, [&] {
      if (scorer_) return;
      if (group.rank() == 0) check_output(command_);
      scorer_.emplace(command_);
      scorer_.value().writer(true,
                             [](std::string_view /*bytes*/) {});  // which refuses wrong columns
      if (group.rank() == 0 && session_.restarts() == 0) scorer_.value().give_notices();
    });
    require_same(group, scorer_.value().settings(),
                 "give every worker the same files, and leave them unchanged");
    session_.resumed("the rows that were not scored yet");
    check_together(group, [&] { score({group.rank(), group.size()}); });
    Findings all;
    for (const Findings& found : group.allgather_values(findings_)) all.add(found);
    if (group.rank() > 0) return join(group, nullptr);
    AtomicFile output(command_.output.value());
    const auto writer =
        scorer_.value().writer(false, [&](std::string_view bytes) { output.write(bytes); });
    join(group, writer.get());
    all.changed_cells += writer->close();
    scorer_.value().conclude(all);
    output.commit();
  }

 private:
  void score(Seat seat) {
    if (scored_ == seat) return;
    scored_.reset();
    Part& part = part_.emplace();
    const auto writer =
        scorer_.value().writer(true, [&](std::string_view bytes) { part.write(bytes); });
    ThreadPool pool(session_.threads_for(0));
    findings_ = scorer_.value().score({{seat.rank, seat.rank + 1}, seat.size}, *writer, pool);
    scored_ = seat;
    session_.note_progress();
  }

  // Collective. Only rank 0 has a writer.
  void join(Group& group, ResultWriter* writer) const {
    constexpr std::uint64_t kBlockBytes = 4U << 20;
    const DataFile own = part_.value().file();
    const std::vector<std::uint64_t> sizes = group.allgather_values(own->stored_size());
    if (writer != nullptr) writer->append(own);
    std::string block;
    for (std::size_t rank = 1; rank < group.size(); ++rank) {
      std::optional<Part> copy;
      if (writer != nullptr) copy.emplace();
      for (std::uint64_t at = 0; at < sizes[rank]; at += block.size()) {
        block.resize(std::min(kBlockBytes, sizes[rank] - at));
        if (rank == group.rank()) own->read_stored(at, block);
        group.broadcast(std::as_writable_bytes(std::span(block)), rank);
        if (copy) copy->write(block);
      }
      if (copy) writer->append(copy->file());
    }
  }

  const PredictCommand& command_;
  Session& session_;
  std::optional<Scorer> scorer_;
  std::optional<Seat> scored_;  // whose rows the part has
  std::optional<Part> part_;
  Findings findings_;
};

}  // namespace

int execute(const PredictCommand& command) {
  if (!command.is_worker) {
    predict_alone(command);
    return 0;
  }
  std::optional<JobConfig> job = find_job(Variables());
  if (job) {
    job->can_shrink = true;
    job->command = {{"program", "treering predict"}, {"--output", command.output.value()}};
  }
  return run_worker(job, [&](Session& session) {
    PredictWorker worker(command, session);
    session.run([&](Group& group) { worker.work(group); });
  });
}

}  // namespace treering
