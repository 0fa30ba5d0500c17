// `treering train --workers`: what the launcher must hold for the workers.

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "cli/commands.h"
#include "cluster/find_job.h"
#include "io/pipes.h"

namespace treering {

int launch_workers(const TrainCommand& command) {
  if (const auto job = enclosing_job())
    refuse("--workers starts a job, but {} says that this is already one; leave it out", *job);
  std::vector<std::string> words = command.worker_command;
  // Workers that start again must find the old model, even if the new one has taken its name.
  Descriptor held;
  std::error_code ignored;
  if (command.init_model &&
      std::filesystem::equivalent(*command.init_model, command.model, ignored)) {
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
  // This very program, even if its file is replaced or removed while the job runs.
  return launch_job({"/proc/self/exe", words}, command.launch.value());
}

}  // namespace treering
