#include "cli/commands.h"

#include <unistd.h>

#include "base/log.h"
#include "base/system.h"
#include "io/file.h"
#include "io/file_list.h"
#include "net/addresses.h"
#include "tracker/launch/launcher.h"
#include "tracker/server/standalone.h"

namespace treering {

void check_output(const std::string& output, const std::vector<std::string>& paths) {
  check_writable(output);
  check_apart(output, paths);
}

void write_result(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text))
    fail("cannot write to standard output: {}", system_message());
}

int execute(const RunCommand& command) {
  return launch_job({command.command[0], command.command}, command.launch);
}

int execute(const AgentCommand& /*command*/) { return serve_launcher(); }

int execute(const TrackerCommand& command) {
  return serve_job(command.address, token_for(), command.job, [&](const Address& bound) {
    const std::vector<std::string> asked = split_hosts(command.address.host);
    if (is_everywhere(bound.host) && !asked.empty() && !is_everywhere(asked[0])) {
      log_notice(fmt::format("{} is a loopback address here; listening on all interfaces",
                             command.address.host));
    }
    write_stdout(fmt::format("DMLC_TRACKER_URI={}\nDMLC_TRACKER_PORT={}\nDMLC_NUM_WORKER={}\n",
                             host_to_announce(bound), bound.port, command.job.workers));
  });
}

}  // namespace treering
