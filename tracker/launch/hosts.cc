#include "tracker/launch/hosts.h"

#include <algorithm>
#include <future>
#include <sstream>

#include "base/encoding.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "io/file.h"
#include "net/addresses.h"

namespace treering {
namespace {

constexpr std::uint64_t kLargestHostfile = 4U << 20;
constexpr std::size_t kLookupsAtOnce = 64;

std::uint32_t number(std::string_view text, std::string_view what, std::uint32_t highest,
                     const std::string& where) {
  const auto parsed = parse_as<std::uint32_t>(text);
  if (parsed && *parsed >= 1 && *parsed <= highest) return *parsed;
  refuse("{}: {} must be from 1 to {}, not {}", where, what, highest, quote(text));
}

void set_slots(Host& host, std::string_view text, const std::string& where) {
  host.slots = number(text, "slots", kMaxWorkers, where);
  host.can_oversubscribe = false;
}

void set_port(Host& host, std::string_view text, const std::string& where) {
  host.port = static_cast<std::uint16_t>(number(text, "the port", UINT16_MAX, where));
}

// Sets the host's name from NAME[:SUFFIX], and returns the suffix if there is one.
std::optional<std::string> parse_name(Host& host, const std::string& word,
                                      const std::string& where) {
  std::optional<std::string> rest;
  host.name = word;
  if (const std::size_t colon = colon_after_host(word); colon != std::string::npos) {
    host.name.resize(colon);
    rest = word.substr(colon + 1);
  }
  std::erase_if(host.name, [](char c) { return c == '[' || c == ']'; });
  // ssh would read a leading dash as an option, and may pass the name to a shell in a ProxyCommand.
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("-._:@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (host.name.empty() || host.name[0] == '-' || (word[0] == ':' && !word.starts_with("::")) ||
      !std::ranges::all_of(host.name, plain) ||
      (word.find('[') != std::string::npos && host.name.find(':') == std::string::npos)) {
    refuse("{}: {} is not a host's name or address", where, quote(word));
  }
  return rest;
}

// A host that is listed twice gets the sum of its slots.
void add(std::vector<Host>& hosts, Host host) {
  const auto same = std::ranges::find_if(
      hosts, [&](const Host& other) { return other.name == host.name && other.port == host.port; });
  if (same != hosts.end()) {
    same->slots = std::min(same->slots + host.slots, kMaxWorkers);
    same->can_oversubscribe |= host.can_oversubscribe;
    return;
  }
  if (hosts.size() >= kMaxWorkers) refuse("a job can have at most {} hosts", kMaxWorkers);
  hosts.push_back(std::move(host));
}

// A host with a port or a user is reached by ssh, even if it is this machine.
bool is_this_machine(const Host& host) {
  return host.port == 0 && host.name.find('@') == std::string::npos &&
         (is_loopback(host.name) || host.name == host_name() || is_own_address(host.name));
}

// Decides which hosts are local. The lookups run in parallel, because an alias that only ssh knows
// can take the resolver a long time.
std::vector<Host> with_access(std::vector<Host> hosts) {
  for (std::size_t first = 0; first < hosts.size(); first += kLookupsAtOnce) {
    std::vector<std::future<bool>> answers;
    for (std::size_t i = first; i < std::min(hosts.size(), first + kLookupsAtOnce); ++i) {
      answers.push_back(std::async(is_this_machine, hosts[i]));
    }
    for (std::size_t i = 0; i < answers.size(); ++i) {
      hosts[first + i].access = answers[i].get() ? Host::Access::kLocal : Host::Access::kSsh;
    }
  }
  return hosts;
}

}  // namespace

std::string Host::text() const {
  return port == 0 ? name : fmt::format("{} (port {})", name, port);
}

std::vector<Host> parse_hosts(const std::string& list) {
  if (trim(list).empty()) refuse("--hosts is empty; list them as in a:4,b:4");
  std::vector<Host> hosts;
  for (const std::string& entry : split(list, ',')) {
    Host host;
    if (const auto slots = parse_name(host, std::string(trim(entry)), "--hosts")) {
      set_slots(host, *slots, "--hosts");
    }
    add(hosts, std::move(host));
  }
  return with_access(std::move(hosts));
}

std::vector<Host> read_hostfile(const std::string& path) {
  std::vector<Host> hosts;
  std::size_t line_number = 0;
  const std::string text = decode_file(read_file(path, kLargestHostfile), path);
  for (const std::string& line : split(text, '\n')) {
    const std::string where = fmt::format("{} line {}", path, ++line_number);
    std::istringstream words(line.substr(0, line.find('#')));
    std::string word;
    if (!(words >> word)) continue;
    Host host;
    if (const auto port = parse_name(host, word, where)) set_port(host, *port, where);
    while (words >> word) {
      const std::string key = word.substr(0, word.find('=') + 1);
      const std::string value = word.substr(key.size());
      if (key == "slots=") {
        set_slots(host, value, where);
      } else if (key == "max_slots=" || key == "max-slots=") {
        if (host.can_oversubscribe) set_slots(host, value, where);
      } else if (key == "port=") {
        set_port(host, value, where);
      } else {
        refuse("{}: unexpected {}; a line is HOST[:PORT] [slots=N]", where, quote(word));
      }
    }
    add(hosts, std::move(host));
  }
  if (hosts.empty()) refuse("{} names no host; a line is HOST[:PORT] [slots=N]", path);
  return with_access(std::move(hosts));
}

// ssh takes the first value that it is given for an option, so the user's options win.
std::string ssh_command(const Host& host, const std::string& ssh) {
  const std::string port = host.port == 0 ? "" : fmt::format(" -p {}", host.port);
  return fmt::format("{} -o BatchMode=yes -o ConnectTimeout=10{}", ssh, port);
}

std::uint64_t total_slots(const std::vector<Host>& hosts) {
  std::uint64_t total = 0;
  for (const Host& host : hosts) total += host.slots;
  return total;
}

std::vector<std::size_t> place_tasks(const std::vector<Host>& hosts, std::uint32_t tasks) {
  if (tasks > total_slots(hosts) && std::ranges::none_of(hosts, &Host::can_oversubscribe)) {
    refuse("the job has {}, but its hosts have {}; add hosts or slots", count_of(tasks, "worker"),
           count_of(total_slots(hosts), "slot"));
  }
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    places.resize(std::min<std::size_t>(places.size() + hosts[i].slots, tasks), i);
  }
  for (std::size_t i = 0; places.size() < tasks; i = (i + 1) % hosts.size()) {
    if (hosts[i].can_oversubscribe) places.push_back(i);
  }
  std::ranges::sort(places);
  return places;
}

}  // namespace treering
