#include "cli/job_arguments.h"

#include <algorithm>
#include <filesystem>

#include "base/variables.h"
#include "net/addresses.h"
#include "tracker/launch/slurm.h"

namespace treering {
namespace {

constexpr std::uint32_t kDefaultRestarts = 3;

// These options set environment variables, which reach the tracker here and every worker.
void add_network_options(Options& options) {
  options.add("--interface", "NAME", "The network interface to use (default: whichever works)",
              [](const std::string& given) {
                ::setenv("TREERING_INTERFACE", given.c_str(), 1);
                named_interfaces();  // refuses one that is not here
              });
  options.add("--ports", "LOW-HIGH", "The ports to listen on (default: any)",
              [](const std::string& given) { ::setenv("TREERING_PORTS", given.c_str(), 1); });
}

// Returns the options that it adds, with --workers first.
std::vector<CLI::Option*> add_job_options(Options& options, TrackerOptions& job,
                                          const std::string& workers_help) {
  job.timeouts.silence = Variables().seconds("TREERING_TIMEOUT").value_or(job.timeouts.silence);
  job.slow_seconds = Variables().seconds("TREERING_SLOW_NOTICE").value_or(job.slow_seconds);
  add_network_options(options);
  return {
      options.number("--workers", "N", workers_help, 1U, kMaxWorkers, job.workers),
      options.number("--min-workers", "M",
                     "Train on with as few as M if workers stay lost (default: all)", 1U,
                     kMaxWorkers, job.min_workers),
      options.number("--timeout", "SECONDS", "Silence after which a worker is dead (default 30)",
                     0.1, kMaxTimeout, job.timeouts.silence),
      options.number("--rejoin-timeout", "SECONDS",
                     "How long to wait for a missing worker (default 600)", 0.1, kMaxTimeout,
                     job.timeouts.rejoin)};
}

void check_min_workers(const TrackerOptions& job) {
  if (job.min_workers <= job.workers) return;
  refuse("--min-workers is {}, but the job has only {}", job.min_workers,
         count_of(job.workers, "worker"));
}

std::vector<CLI::Option*> add_host_options(Options& options, LaunchArguments& launch) {
  const auto take_variable = [&launch](const std::string& given) {
    const std::size_t equals = given.find('=');
    if (given.empty() || equals == 0)
      refuse("--env takes NAME or NAME=VALUE, not {}", quote(given));
    if (equals == std::string::npos) {
      launch.variables_to_copy.push_back(given);
    } else {
      launch.variables[given.substr(0, equals)] = given.substr(equals + 1);
    }
  };
  CLI::Option* const list =
      options.text("-H,--hosts", "HOST[:SLOTS],...", "Start the workers on these hosts, by ssh",
                   launch.host_list);
  return {list,
          options
              .local("--hostfile", "FILE", "Or on those in this file: HOST[:PORT] [slots=N]",
                     launch.hostfile)
              ->excludes(list),
          options.text("--ssh", "COMMAND", "ssh with options of your own, as for a shell",
                       launch.given_ssh),
          options.add("-x,--env", "NAME[=VALUE]", "A variable for the workers; may be repeated",
                      take_variable),
          options.local("--workdir", "DIR", "Where the workers start (default: this folder)",
                        launch.folder),
          options.text("--tracker-host", "ADDRESS",
                       "This machine's, for the workers (default: whichever works)",
                       launch.tracker_host)};
}

void settle_hosts(LaunchArguments& launch) {
  if (launch.host_list) launch.hosts = parse_hosts(*launch.host_list);
  if (launch.hostfile) launch.hosts = read_hostfile(*launch.hostfile);
  launch.ssh = launch.given_ssh.value_or(environment_variable("TREERING_SSH").value_or(launch.ssh));
  // If all hosts are local, an explicit --ssh is used for them, since it would otherwise have no
  // effect.
  if (launch.given_ssh && launch.names_hosts() &&
      std::ranges::all_of(launch.hosts, &Host::is_local)) {
    for (Host& host : launch.hosts) host.access = Host::Access::kSsh;
  }
  if (trim(launch.ssh).empty()) refuse("--ssh is empty; give a command, such as 'ssh -p 2222'");
  if (!launch.tracker_host.empty()) check_host(launch.tracker_host, "--tracker-host");
  for (const std::string& name : launch.variables_to_copy) {
    const char* const value = std::getenv(name.c_str());
    if (value == nullptr)
      refuse("--env {}: there is no such variable; give NAME=VALUE", quote(name));
    launch.variables.emplace(name, value);
  }
  if (!launch.folder.empty()) launch.folder = std::filesystem::absolute(launch.folder);
}

std::size_t parse_size(const std::string& given) {
  constexpr std::size_t kLargest = std::size_t{4} << 30;
  const std::size_t unit =
      given.empty() ? std::string::npos : std::string("kmg").find(lower_case(given).back());
  const bool has_unit = unit != std::string::npos;
  const auto count = parse_as<std::uint32_t>(given.substr(0, given.size() - (has_unit ? 1 : 0)));
  const std::size_t bytes = std::size_t{count.value_or(0)} << (has_unit ? 10 * (unit + 1) : 0);
  if (bytes == 0 || bytes > kLargest || bytes % sizeof(float) != 0)
    refuse("--sizes has {}, but a size is a multiple of 4 bytes up to 4G, such as 8 or 64K",
           quote(given));
  return bytes;
}

}  // namespace

std::vector<CLI::Option*> add_launch_options(Options& options, LaunchArguments& launch) {
  auto added = add_job_options(options, launch.job, "Start N workers");
  launch.job.max_restarts = kDefaultRestarts;
  added.push_back(options.number("--max-restarts", "K",
                                 "Restarts of a worker without progress (default 3)", 0U, kMaxCount,
                                 launch.job.max_restarts));
  std::ranges::copy(add_host_options(options, launch), std::back_inserter(added));
  const auto take_counts = [&launch](const std::string& given) {
    launch.gpus.clear();
    for (const std::string& part : split(given, ',')) {
      launch.gpus.push_back(parse_as<std::uint32_t>(trim(part)).value_or(UINT32_MAX));
    }
    if (!launch.gpus.empty() && std::ranges::max(launch.gpus) <= kMaxGpus) return;
    refuse("--gpus-per-worker is {}, but must be whole numbers from 0 to {}, as in 2 or 1,3",
           quote(given), kMaxGpus);
  };
  added.push_back(options.add("--gpus-per-worker", "N,...",
                              "One count of GPUs for all workers, or one for each", take_counts));
  return added;
}

void settle(LaunchArguments& launch) {
  settle_hosts(launch);
  if (launch.job.workers == 0) {
    if (total_slots(launch.hosts) > kMaxWorkers) {
      refuse("the hosts have more slots than the {} workers that a job can have; give -np",
             kMaxWorkers);
    }
    launch.job.workers = static_cast<std::uint32_t>(total_slots(launch.hosts));
  }
  check_min_workers(launch.job);
  if (launch.gpus.size() == 1) launch.gpus.resize(launch.job.workers, launch.gpus[0]);
  if (launch.gpus.empty() || launch.gpus.size() == launch.job.workers) return;
  refuse("--gpus-per-worker has {} counts for {}; give one for all, or one for each",
         launch.gpus.size(), count_of(launch.job.workers, "worker"));
}

int launch_command(const Words& words) {
  LaunchArguments launch;
  launch.job.workers = 0;
  Options options(
      "run",
      "Runs the command after -- as the workers of a job, and restarts those that die.\n"
      "-np N is short for --workers N. With hosts, or under sbatch or salloc, the default is one\n"
      "worker for each slot.",
      "treering run -np 8 -H a:4,b:4 -- treering train --data train.csv");
  add_launch_options(options, launch);
  // As with mpirun, the command may also start at the first word that is no option or value.
  Words own;
  auto word = words.begin();
  while (word != words.end() && word->starts_with('-') && *word != "--") {
    const bool has_value = word->find('=') == std::string::npos && word + 1 != words.end();
    own.push_back(*word == "-np" || *word == "-n" ? "--workers" : *word);
    if (has_value) own.push_back(word[1]);
    word += has_value ? 2 : 1;
  }
  if (word != words.end() && *word == "--") ++word;
  const Words command(word, words.end());
  options.parse(own);
  if (!launch.names_hosts()) {
    if (std::vector<Host> nodes = slurm_allocation(); !nodes.empty()) {
      launch.hosts = std::move(nodes);
    } else if (launch.job.workers == 0) {
      options.wrong("give the number of workers with -np or --workers");
    }
  }
  settle(launch);
  if (command.empty()) options.wrong("give the workers' command after --");
  return launch_job({command[0], command}, launch);
}

int hosts_command(const Words& words) {
  LaunchArguments launch;
  Options options("hosts",
                  "For dmlc-submit: prints how `treering run` would reach each host. A record has "
                  "the host,\na tab, and its ssh command unless it is this machine. It ends with a "
                  "NUL byte.",
                  "treering hosts --hostfile hosts");
  add_host_options(options, launch);
  options.parse(words);
  settle_hosts(launch);
  std::string records;
  for (const Host& host : launch.hosts)
    records += host.name + '\t' + (host.is_local() ? "" : ssh_command(host, launch.ssh)) + '\0';
  write_result(records);
  return 0;
}

int bench_command(const Words& words) {
  BenchCommand command;
  bool is_worker = false;
  LaunchArguments launch;
  launch.job.workers = 0;
  Options options(
      "bench",
      "`treering bench allreduce` prints the latency and bus bandwidth of float32 sums by "
      "size.\nGive it --workers, or start it as the workers of a job under any launcher.",
      "treering run -H a:4,b:4 -- treering bench allreduce --sizes 8,64K,16M");
  options.number("--workers", "N", "Start this many workers on this machine", 1U, kMaxWorkers,
                 launch.job.workers);
  std::string sizes;
  options.text("--sizes", "BYTES,...",
               "With K, M or G for powers of 1024 (default 8,4K,256K,4M,64M)", sizes);
  options.flag("--integers", "Sum int32, which may also take two levels across machines", true,
               command.integers);
  options.flag("--keep-log", "Log the results, as a program that can be restarted does", true,
               command.keep_log);
  options.flag("--json", "Print a JSON object for each size", true, command.json);
  options.flag("--as-worker", "", true, is_worker)->group("");
  if (options.parse(words, true) != Words{"allreduce"})
    options.wrong("say what to measure: treering bench allreduce");
  if (options.count("--sizes") > 0) {
    command.sizes.clear();
    for (const std::string& size : split(sizes, ',')) command.sizes.push_back(parse_size(size));
  }
  if (launch.job.workers == 0 || is_worker) return execute(command);
  settle(launch);
  Words worker = {"treering", "bench", "--as-worker"};
  worker.insert(worker.end(), words.begin(), words.end());
  return launch_job({"/proc/self/exe", worker}, launch);
}

int status_command(const Words& words) {
  std::optional<int> pid;
  std::optional<std::string> job;
  bool json = false;
  Options options("status",
                  "Shows what each rank of a running job is doing. Give its tracker's HOST:PORT, "
                  "with the\njob's secret in TREERING_TOKEN; or --pid or --job, which find both.",
                  "TREERING_TOKEN=$(cat secret) treering status node-a:9091");
  options.number("--pid", "PID", "A worker or launcher of yours on this machine", 1, INT32_MAX,
                 pid);
  options.text("--job", "NAME", "A scheduler's job, such as slurm-1234.0", job);
  options.flag("--json", "Print a JSON object", true, json);
  const Words rest = options.parse(words, true);
  if (rest.size() + (pid ? 1 : 0) + (job ? 1 : 0) != 1)
    options.wrong("name the job in one way: HOST:PORT, --pid or --job");
  if (pid) return show_status(job_of_process(*pid), json);
  if (job) return show_status(job_named(*job), json);
  const Address address = parse_address(rest[0], "the tracker's address");
  if (address.port == 0) options.wrong("give the tracker's port too, as in node-a:9091");
  return show_status({address, token_for()}, json);
}

int doctor_command(const Words& words) {
  Options("doctor",
          "Reports what treering finds on this machine. As the workers of a job, it reports on\n"
          "each machine, and tests the links between the workers.",
          "treering run -H a,b,c -- treering doctor")
      .parse(words);
  return run_doctor();
}

int tracker_command(const Words& words) {
  TrackerOptions job;
  Address address{"127.0.0.1", 0};
  Options options(
      "tracker",
      "Tracks a job whose workers something else starts, and prints the variables they need.",
      "TREERING_TOKEN=$(cat secret) treering tracker --workers 8 --host node-a --port 9091");
  add_job_options(options, job, "The number of workers")[0]->required();
  const CLI::Option* const host = options.text(
      "--host", "ADDRESS", "Where to listen (default: --interface, or 127.0.0.1)", address.host);
  options.number<std::uint16_t>("--port", "P", "The port (default: any free one)", 0, UINT16_MAX,
                                address.port);
  options.parse(words);
  if (host->count() == 0 && environment_variable("TREERING_INTERFACE")) address.host = "";
  check_min_workers(job);
  return track_job(address, job);
}

}  // namespace treering
