#include "cluster/scheduler.h"

#include <sys/socket.h>

#include <algorithm>
#include <filesystem>

#include "base/hash.h"
#include "base/process.h"
#include "net/messages.h"
#include "tracker/launch/slurm.h"

namespace treering {
namespace {

constexpr const char* kUseRun = "start the job with `treering run`, which restarts lost workers";

std::string job_name(std::string_view kind, std::string_view id) {
  return fmt::format("{}-{}", kind, sha256_hex(id).substr(0, 16));
}

Placement place(const Variables& variables, std::string scheduler, const char* task,
                const char* workers, const char* workers_here) {
  Placement placement{.scheduler = std::move(scheduler),
                      .task = variables.required<std::uint32_t>(task, workers),
                      .workers = variables.required<std::uint32_t>(workers, task)};
  if (placement.task >= placement.workers || placement.workers > kMaxWorkers) {
    refuse("{} is {} and {} is {}, but the first must be below the second, and that at most {}",
           task, placement.task, workers, placement.workers, kMaxWorkers);
  }
  placement.one_host = variables.text(workers_here) == variables.text(workers);
  return placement;
}

// Kubeflow's operators set the same variables. RANK alone could mean anything.
std::optional<Placement> torchrun(const Variables& variables) {
  if (!variables.text("MASTER_ADDR") || !variables.text("WORLD_SIZE")) return std::nullopt;
  if (!variables.text("RANK")) return std::nullopt;
  const auto run = variables.text("TORCHELASTIC_RUN_ID");
  Placement placement = place(variables, run ? "torchrun" : "the scheduler", "RANK", "WORLD_SIZE",
                              "LOCAL_WORLD_SIZE");
  placement.job =
      job_name("torchrun", variables.text("MASTER_PORT").value_or("") + run.value_or(""));
  if (run) placement.for_restarts = "give torchrun --max-restarts, and `train` --checkpoint-dir";
  return placement;
}

std::optional<Placement> open_mpi(const Variables& variables) {
  if (!variables.text("OMPI_COMM_WORLD_RANK")) return std::nullopt;
  Placement placement = place(variables, "mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                              "OMPI_COMM_WORLD_LOCAL_SIZE");
  // Before Open MPI 5, the namespace has only 16 unique bits, but the last of these variables is
  // random.
  std::string id;
  for (const char* name :
       {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"}) {
    id += variables.text(name).value_or("") + " ";
  }
  placement.job = job_name("mpi", id);
  placement.for_restarts = kUseRun;
  return placement;
}

std::optional<Placement> slurm(const Variables& variables) {
  const char* const step_name = variables.text("SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID";
  const auto step = variables.text(step_name);
  if (!variables.text("SLURM_PROCID") || !is_task_of_step(variables, step)) return std::nullopt;
  const bool by_step = variables.text("SLURM_STEP_NUM_TASKS").has_value();
  Placement placement =
      place(variables, "srun", "SLURM_PROCID", by_step ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
            "SLURM_STEP_TASKS_PER_NODE");
  placement.one_host = variables.text(by_step ? "SLURM_STEP_NUM_NODES" : "SLURM_NNODES") == "1" ||
                       placement.one_host;
  placement.job =
      fmt::format("slurm-{}.{}", variables.required<std::uint64_t>("SLURM_JOB_ID", step_name),
                  step.value_or(""));
  placement.for_restarts = "under sbatch, start the job with `treering run` instead of srun";
  return placement;
}

// Hydra, MPICH's mpirun, gives a job's name only through PMI, and using PMI would break a program
// that also uses MPI. So the job is identified by mpirun's address, which every Hydra proxy is
// given.
std::string hydra_address(const Variables& variables) {
  const auto socket = variables.number<int>("PMI_FD");
  if (!socket) return "";
  std::vector<ProcessStatus> candidates;
  if (const auto other = variables.other_process()) {
    candidates = ancestry_of(*other);  // another process's socket cannot be queried
  } else {
    ucred proxy{};
    socklen_t size = sizeof(proxy);
    ::getsockopt(*socket, SOL_SOCKET, SO_PEERCRED, &proxy, &size);
    candidates = {{proxy.pid}};
  }
  for (const ProcessStatus& candidate : candidates) {
    const std::vector<std::string> words = command_line_of(candidate.id);
    const auto option = std::ranges::find(words, "--control-port");
    if (words.end() - option > 1) return option[1];
  }
  return "";
}

std::string working_folder(const Variables& variables) {
  std::error_code ignored;
  const auto other = variables.other_process();
  return other ? std::filesystem::read_symlink(fmt::format("/proc/{}/cwd", *other), ignored)
               : std::filesystem::current_path(ignored);
}

std::optional<Placement> pmi(const Variables& variables) {
  if (!variables.text("PMI_RANK") || !variables.text("PMI_SIZE")) return std::nullopt;
  Placement placement = place(variables, "mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS");
  std::string id = hydra_address(variables);
  // srun speaks PMI too. But its tasks may also be the proxies of an mpirun.
  if (auto step = id.empty() ? slurm(variables) : std::nullopt) {
    if (step->task == placement.task && step->workers == placement.workers &&
        !variables.text("MPI_LOCALNRANKS")) {
      return step;
    }
  }
  for (const char* name : {"I_MPI_HYDRA_UUID", "PMI_JOBID", "PALS_APID", "FLUX_JOB_ID",
                           "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (id.empty()) id = variables.text(name).value_or("");
  }
  if (id.empty()) id = working_folder(variables);
  placement.job = job_name("mpi", id);
  placement.for_restarts = kUseRun;
  return placement;
}

// Without a tracker's address, the pods of an Indexed Job have nothing to do with each other.
std::optional<Placement> indexed_job(const Variables& variables) {
  if (!variables.text("JOB_COMPLETION_INDEX")) return std::nullopt;
  if (variables.text("DMLC_TRACKER_URI")) {
    return Placement{.scheduler = "Kubernetes",
                     .task = variables.number<std::uint32_t>("JOB_COMPLETION_INDEX").value_or(0)};
  }
  if (!variables.text("MASTER_ADDR") || !variables.text("WORLD_SIZE")) return std::nullopt;
  return place(variables, "Kubernetes", "JOB_COMPLETION_INDEX", "WORLD_SIZE", "LOCAL_WORLD_SIZE");
}

}  // namespace

std::optional<Placement> read_placement(const Variables& variables) {
  std::optional<Placement> ranked = torchrun(variables);
  if (ranked && variables.text("TORCHELASTIC_RUN_ID")) return ranked;
  for (const auto read : {open_mpi, pmi, slurm}) {
    // RANK may come from a launcher outside this one or inside it. The inner one has more tasks.
    if (auto other = read(variables))
      return ranked && ranked->workers >= other->workers ? ranked : other;
  }
  return ranked ? ranked : indexed_job(variables);
}

std::uint16_t port_beside_master(const Variables& variables) {
  auto port = variables.number<std::uint16_t>("DMLC_TRACKER_PORT");
  if (!port) port = variables.required<std::uint16_t>("MASTER_PORT", "MASTER_ADDR") + 1;
  if (port == 0) refuse("MASTER_PORT + 1 is no port; set DMLC_TRACKER_PORT to a free one");
  return *port;
}

std::optional<std::string> master_of(const Variables& variables, const Placement& placement) {
  if (variables.text("WORLD_SIZE") != std::to_string(placement.workers)) return std::nullopt;
  return variables.text("MASTER_ADDR");
}

}  // namespace treering
