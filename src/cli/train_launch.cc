// `treering train --workers`: what the launcher must hold for the workers.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "cli/commands.h"
#include "cluster/find_job.h"
#include "io/pipes.h"

namespace treering {

int launch_workers(const TrainCommand& command, const LaunchOptions& launch,
                   const Words& arguments) {
  std::error_code ignored;
  const bool replaces_model =
      command.init_model &&
      std::filesystem::equivalent(*command.init_model, command.model, ignored);
  // Only workers on this machine can open the files that the launcher holds.
  if (!std::ranges::all_of(launch.hosts, &Host::is_local)) {
    if (replaces_model) refuse("on several hosts, --model must be another file than --init-model");
    for (const std::string& path : command.data_paths()) {
      if (is_pipe(path))
        refuse("workers on other hosts cannot read the pipe {}; save it to a shared file", path);
    }
  }
  if (const auto job = enclosing_job())
    refuse("--workers starts a job, but {} says that this is already one; leave it out", *job);
  Words words = {"treering", "train", "--as-worker"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  // Workers that start again must find the old model, even if the new one has taken its name.
  Descriptor held;
  if (replaces_model) {
    held = Descriptor(::open(command.model.c_str(), O_RDONLY | O_CLOEXEC));
    if (!held) refuse("cannot open {}: {}", command.model, system_message());
    words.insert(words.begin() + 2,
                 fmt::format("--held-model=/proc/{}/fd/{}", ::getpid(), held.get()));
  }
  // A pipe can be read only once, and only here.
  std::map<std::string, Descriptor> copies;
  for (const std::string& path : command.data_paths()) {
    if (!is_pipe(path) || copies.contains(path)) continue;
    const int copy = (copies[path] = copy_pipe(path)).get();
    words.insert(words.begin() + 2,
                 fmt::format("--held-pipe=/proc/{}/fd/{}={}", ::getpid(), copy, path));
  }
  // /proc/self/exe names this program even if its file is replaced or removed while the job runs.
  return launch_job({"/proc/self/exe", words}, launch);
}

}  // namespace treering
