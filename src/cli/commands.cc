#include "cli/commands.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/log.h"
#include "base/system.h"
#include "io/file_list.h"
#include "net/addresses.h"
#include "tracker/server/standalone.h"

namespace treering {
namespace {

std::string as_flag(const Option& option) {
  if (!option.value || option.value == "yes") return "--" + option.name;
  if (option.value == "no") return "--no-" + option.name;
  const bool needs_quotes = std::ranges::any_of(
      *option.value, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; });
  return fmt::format("--{0} {2}{1}{2}", option.name, *option.value, needs_quotes ? "\"" : "");
}

}  // namespace

std::string command_terms(const Phrase& phrase) { return phrase.spelt(as_flag); }

void write_result(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text))
    fail("cannot write to standard output: {}", system_message());
}

int track_job(const Address& address, const TrackerOptions& job) {
  return serve_job(address, token_for(), job, [&](const Address& bound) {
    const std::vector<std::string> asked = split_hosts(address.host);
    if (is_everywhere(bound.host) && !asked.empty() && !is_everywhere(asked[0])) {
      log_notice(
          fmt::format("{} is a loopback address here; listening on all interfaces", address.host));
    }
    write_stdout(fmt::format("DMLC_TRACKER_URI={}\nDMLC_TRACKER_PORT={}\nDMLC_NUM_WORKER={}\n",
                             host_to_announce(bound), bound.port, job.workers));
  });
}

}  // namespace treering
