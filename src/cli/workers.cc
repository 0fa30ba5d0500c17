// The two sides of `--workers`: what the launcher must hold for the workers, and how a worker ends.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/log.h"
#include "cli/commands.h"
#include "cluster/find_job.h"
#include "io/file_list.h"
#include "io/object_url.h"
#include "io/pipes.h"
#include "model/model_file.h"

namespace treering {
namespace {

// Only workers on this machine can open the files that the launcher holds.
bool is_all_local(const LaunchOptions& launch) {
  return std::ranges::all_of(launch.hosts, &Host::is_local);
}

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  return ObjectUrl::parse(first) ? would_list(first, second)
                                 : std::filesystem::equivalent(first, second, ignored);
}

// An object cannot be held open, so the launcher holds a copy.
Descriptor hold_model(const std::string& path) {
  const bool is_object = ObjectUrl::parse(path).has_value();
  Descriptor held =
      is_object ? scratch_file() : Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!held || (is_object && !write_all(held.get(), read_file(path, kMaxModelBytes))))
    refuse("cannot open {}: {}", path, system_message());
  return held;
}

// Workers on other hosts get the settings and credentials of only those stores that the job uses.
LaunchOptions with_store_variables(LaunchOptions launch,
                                   const std::vector<std::optional<std::string>>& paths) {
  for (const std::optional<std::string>& path : paths) {
    if (const auto url = ObjectUrl::parse(path.value_or("")))
      launch.variables.merge(url->store->variables());
  }
  return launch;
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
  if (command.init_model && is_same_file(*command.init_model, command.model)) {
    if (!is_all_local(launch))
      refuse("on several hosts, --model must be another file than --init-model");
    held = hold_model(command.model);
    words.push_back(fmt::format("--held-model=/proc/{}/fd/{}", ::getpid(), held.get()));
  }
  std::vector<std::optional<std::string>> paths = {
      command.model, command.init_model, command.report, command.trace, command.checkpoint_dir};
  std::ranges::copy(command.data_paths(), std::back_inserter(paths));
  return launch_on_paths(words, arguments, command.data_paths(),
                         with_store_variables(launch, paths));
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
  return launch_on_paths(
      {"predict"}, arguments, {command.data},
      with_store_variables(launch, {command.data, command.model, command.output}));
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
