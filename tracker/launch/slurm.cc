#include "tracker/launch/slurm.h"

#include <unistd.h>

#include <cstdio>
#include <map>

#include "base/error.h"
#include "base/process.h"
#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

// Step ids from this one up are special: they mark the batch script, salloc's shell and the like.
constexpr std::uint64_t kFirstSpecialStep = 0xfffffff0;
constexpr std::size_t kMaxNodes = 1U << 16;
constexpr std::size_t kLongestDetails = 16U << 20;

[[noreturn]] void refuse_variable(const char* name) {
  refuse("cannot make sense of {}, which is {}; name the hosts with --hosts", name,
         quote(environment_variable(name).value_or("")));
}

void check_nodes(bool sound) {
  if (!sound) refuse_variable("SLURM_JOB_NODELIST");
}

// Appends each number of `ranges`, such as 01-04,07, to each of `heads`.
std::vector<std::string> with_numbers(const std::vector<std::string>& heads,
                                      std::string_view ranges) {
  std::vector<std::string> names;
  for (const std::string& head : heads) {
    for (const std::string& range : split(ranges, ',')) {
      const std::string low = range.substr(0, range.find('-'));
      const auto first = parse_as<std::uint32_t>(low);
      const auto last = parse_as<std::uint32_t>(range.substr(range.find('-') + 1));
      check_nodes(first && last && *first <= *last && names.size() + (*last - *first) < kMaxNodes);
      for (std::uint64_t n = first.value_or(0); n <= last.value_or(0); ++n) {
        names.push_back(fmt::format("{}{:0{}}", head, n, low.size()));
      }
    }
  }
  return names;
}

// Expands a list of nodes such as n[01-04,07],rack[1-2]gpu[1-3].
std::vector<std::string> expand_nodes(const std::string& list) {
  std::vector<std::string> nodes;
  std::vector<std::string> names = {""};
  for (std::size_t at = 0; at <= list.size(); ++at) {
    if (at == list.size() || list[at] == ',') {
      check_nodes(!names.empty() && !names[0].empty() && nodes.size() + names.size() <= kMaxNodes);
      nodes.insert(nodes.end(), names.begin(), names.end());
      names = {""};
    } else if (list[at] == '[') {
      const std::size_t end = list.find(']', at);
      check_nodes(end != std::string::npos);
      names = with_numbers(names, std::string_view(list).substr(at + 1, end - at - 1));
      at = end;
    } else {
      for (std::string& name : names) name += list[at];
    }
  }
  return nodes;
}

// Expands a list of task counts such as 2(x3),1. Returns an empty list if it is malformed.
std::vector<std::uint32_t> expand_counts(const std::string& list, std::size_t nodes) {
  std::vector<std::uint32_t> counts;
  for (const std::string& entry : split(list, ',')) {
    const std::size_t mark = entry.ends_with(')') ? entry.find("(x") : std::string::npos;
    const auto count = parse_as<std::uint32_t>(entry.substr(0, mark));
    const auto times = parse_as<std::uint32_t>(
        mark == std::string::npos ? "1" : entry.substr(mark + 2, entry.size() - mark - 3));
    if (!count || !times || counts.size() + *times > nodes) return {};
    counts.insert(counts.end(), *times, *count);
  }
  return counts;
}

// Returns scontrol's description of the job. The wait is limited by scontrol's own timeout.
std::string job_details() {
  const auto job = parse_as<std::uint64_t>(environment_variable("SLURM_JOB_ID").value_or(""));
  if (!job) refuse_variable("SLURM_JOB_ID");
  const std::string command = fmt::format("scontrol --details show job {}", *job);
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): all that varies is a number.
  std::FILE* const pipe = ::popen(command.c_str(), "re");
  if (pipe == nullptr) fail("cannot run `{}`: {}", command, system_message());
  std::string text(kLongestDetails, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), pipe));
  if (::pclose(pipe) != 0) {
    fail("`{}` failed, so the nodes' GPUs are unknown\n  next: ask for them with --gres=gpu:N",
         command);
  }
  return text;
}

// If the job asked for GPUs by task or in total, a step would inherit that request and get the
// wrong number. So each step must request exactly its node's GPUs, which scontrol lists in lines
// such as `Nodes=n[1-2] Mem=400 GRES=gpu:2(IDX:0-1)`.
std::map<std::string, std::string> gres_by_node() {
  std::map<std::string, std::string> found;
  if (!environment_variable("SLURM_GPUS") && !environment_variable("SLURM_GPUS_PER_TASK") &&
      !environment_variable("SLURM_NTASKS_PER_GPU")) {
    return found;
  }
  for (const std::string& line : split(job_details(), '\n')) {
    const std::string_view text = trim(line);
    const std::size_t start = text.find(" GRES=");
    if (!text.starts_with("Nodes=") || start == std::string_view::npos) continue;
    std::string gres;
    bool in_brackets = false;
    for (const char c : text.substr(text.find('=', start) + 1)) {
      if (!in_brackets && c != '(') gres += c;
      in_brackets = c == '(' || (in_brackets && c != ')');
    }
    const std::string_view nodes = text.substr(0, text.find(' ')).substr(text.find('=') + 1);
    for (const std::string& node : expand_nodes(std::string(nodes))) {
      found[node] = gres.empty() ? "none" : gres;
    }
  }
  return found;
}

// The ancestor process that Slurm started or, if that is not visible, the session leader.
struct Origin {
  ProcessStatus process;
  bool is_batch_script = false;
};

Origin find_origin(const ProcessStatus& of) {
  for (const ProcessStatus& process : ancestry_of(of.id)) {
    const std::vector<std::string> title = command_line_of(process.parent);
    if (process.parent > 1 && !title.empty() && title[0].starts_with("slurmstepd: ["))
      return {process, title[0].find(".batch]") != std::string::npos};
  }
  return {status_of(of.session)};
}

}  // namespace

// The variables are not enough to decide, because a batch script inherits those of the step that
// submitted it.
bool is_task_of_step(const Variables& variables, const std::optional<std::string>& step) {
  if (parse_as<std::uint64_t>(step.value_or("")).value_or(kFirstSpecialStep) >= kFirstSpecialStep)
    return false;
  const ProcessStatus process = status_of(variables.other_process().value_or(::getpid()));
  const Origin origin = find_origin(process);
  // An interactive shell gives each command a process group of its own.
  const bool typed = variables.text("SLURM_PTY_PORT") && origin.process.terminal != 0 &&
                     origin.process.group != process.group;
  return !origin.is_batch_script && !typed;
}

std::vector<Host> slurm_allocation() {
  const auto list = environment_variable("SLURM_JOB_NODELIST");
  if (!list || !environment_variable("SLURM_JOB_ID") || environment_variable("TREERING_LAUNCHED") ||
      is_task_of_step(Variables(), environment_variable("SLURM_STEP_ID"))) {
    return {};
  }
  const std::vector<std::string> nodes = expand_nodes(*list);
  // As with srun, a job that asked for no tasks has one on each node.
  std::vector<std::uint32_t> slots(nodes.size(), 1);
  if (environment_variable("SLURM_NTASKS") || environment_variable("SLURM_NTASKS_PER_NODE")) {
    slots = expand_counts(environment_variable("SLURM_TASKS_PER_NODE").value_or(""), nodes.size());
    if (slots.size() != nodes.size()) refuse_variable("SLURM_TASKS_PER_NODE");
  }
  auto gres = gres_by_node();
  std::vector<Host> hosts;
  hosts.reserve(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const bool is_this_machine = nodes[i] == environment_variable("SLURMD_NODENAME");
    hosts.push_back({.name = nodes[i],
                     .access = is_this_machine ? Host::Access::kLocal : Host::Access::kSrun,
                     .slots = slots[i],
                     .gres = gres[nodes[i]]});
  }
  return hosts;
}

std::vector<std::string> srun_on(const Host& node) {
  std::vector<std::string> words = {"env"};
  // srun reads these variables as options. They would limit the step to one task's resources, or
  // redirect its streams.
  for (const char* const name :
       {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS",
        "SLURM_GPUS_PER_TASK", "SLURM_NTASKS_PER_GPU", "SLURM_GPU_BIND", "SLURM_TRES_BIND",
        "SLURM_DISTRIBUTION", "SLURM_HOSTFILE", "SLURM_LABELIO", "SLURM_UNBUFFEREDIO",
        "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"}) {
    words.insert(words.end(), {"-u", name});
  }
  words.insert(words.end(), {"srun", "--job-name=treering", "--nodes=1", "--nodelist=" + node.name,
                             "--ntasks=1", "--ntasks-per-node=1", "--whole", "--overlap",
                             "--cpu-bind=none", "--mpi=none", "--export=ALL", "--chdir=/"});
  if (!node.gres.empty()) words.push_back("--gres=" + node.gres);
  return words;
}

}  // namespace treering
