// The two sides of `--workers`: what the launcher must hold for the workers, and how a worker ends.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/log.h"
#include "cli/commands.h"
#include "cluster/find_job.h"
#include "io/pipes.h"

namespace treering {
namespace {

// Only workers on this machine can open the files that the launcher holds.
bool is_all_local(const LaunchOptions& launch) {
  return std::ranges::all_of(launch.hosts, &Host::is_local);
}

// `words` start with the subcommand and any options of the launcher's own.
int launch_on_paths(Words words, const Words& arguments, const std::vector<std::string>& data_paths,
                    const LaunchOptions& launch) {
  if (const auto job = enclosing_job())
    refuse("--workers starts a job, but {} says that this is already one; leave it out", *job);
  // A pipe can be read only once, and only here.
  std::map<std::string, Descriptor> copies;
  for (const std::string& path : data_paths) {
    if (!is_pipe(path) || copies.contains(path)) continue;
    if (!is_all_local(launch))
      refuse("workers on other hosts cannot read the pipe {}; save it to a shared file", path);
    const int copy = (copies[path] = copy_pipe(path)).get();
    words.push_back(fmt::format("--held-pipe=/proc/{}/fd/{}={}", ::getpid(), copy, path));
  }
  words.insert(words.begin(), "treering");
  words.emplace_back("--as-worker");
  words.insert(words.end(), arguments.begin(), arguments.end());
  // /proc/self/exe names this program even if its file is replaced or removed while the job runs.
  return launch_job({"/proc/self/exe", words}, launch);
}

}  // namespace

int launch_workers(const TrainCommand& command, const LaunchOptions& launch,
                   const Words& arguments) {
  Words words = {"train"};
  // Workers that start again must find the old model, even if the new one has taken its name.
  Descriptor held;
  if (std::error_code ignored;
      command.init_model &&
      std::filesystem::equivalent(*command.init_model, command.model, ignored)) {
    if (!is_all_local(launch))
      refuse("on several hosts, --model must be another file than --init-model");
    held = Descriptor(::open(command.model.c_str(), O_RDONLY | O_CLOEXEC));
    if (!held) refuse("cannot open {}: {}", command.model, system_message());
    words.push_back(fmt::format("--held-model=/proc/{}/fd/{}", ::getpid(), held.get()));
  }
  return launch_on_paths(words, arguments, command.data_paths(), launch);
}

int launch_workers(const PredictCommand& command, const LaunchOptions& launch,
                   const Words& arguments) {
  // A worker that starts again could not take back what it has written to a stream.
  std::error_code ignored;
  if (!command.output || is_pipe(*command.output) || command.output->starts_with("/dev/std") ||
      std::filesystem::is_other(*command.output, ignored))
    refuse("several workers write their predictions to a file; add --output FILE");
  if (is_pipe(command.model))
    refuse("several workers cannot all read the model from the pipe {}; save it to a file",
           command.model);
  return launch_on_paths({"predict"}, arguments, {command.data}, launch);
}

int run_worker(const std::optional<JobConfig>& job, const std::function<void(Session&)>& work) {
  Session session(job);
  try {
    work(session);
    return 0;
  } catch (const WorkerError&) {
    throw;  // the job goes on without this process
  } catch (const std::exception& error) {
    const Failure failure = describe(error, command_terms);
    if (!session.fail_job(failure)) log_error(failure.message);
    return failure.status;
  }
}

}  // namespace treering
