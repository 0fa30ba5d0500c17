#include "cluster/running_job.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "base/process.h"
#include "base/text.h"
#include "cluster/address_file.h"
#include "cluster/scheduler.h"
#include "cluster/spare_ports.h"
#include "net/channel.h"
#include "net/connect.h"

namespace treering {
namespace {

constexpr double kAnswerSeconds = 8;

// Returns nothing if the process is in no job, or the tracker's address is not known yet.
std::optional<RunningJob> job_in_variables_of(pid_t process) {
  const Variables variables = Variables::of_process(process);
  if (const auto uri = variables.text("DMLC_TRACKER_URI")) {
    return RunningJob{
        {*uri, variables.required<std::uint16_t>("DMLC_TRACKER_PORT", "DMLC_TRACKER_URI")},
        token_for(variables)};
  }
  const std::optional<Placement> placement = read_placement(variables);
  if (!placement) return std::nullopt;
  const auto master = master_of(variables, *placement);
  const auto address =
      master ? Address{placement->one_host ? kThisHost : *master, port_beside_master(variables)}
             : AddressFile(placement->job).read();
  if (!address) return std::nullopt;
  RunningJob job{*address, token_for(variables, placement->job)};
  if (master) contact_with_spares(job.tracker, job.token, kAnswerSeconds, /*at_once=*/true);
  return job;
}

}  // namespace

RunningJob job_of_process(int pid) {
  if (!std::ifstream(fmt::format("/proc/{}/environ", pid))) {
    refuse("cannot read the variables of process {}: {}\n  next: name a process of your own", pid,
           system_message());
  }
  // Children first: a launcher may itself be the task of a scheduler.
  for (const pid_t other : all_processes()) {
    if (auto job = status_of(other).parent == pid ? job_in_variables_of(other) : std::nullopt)
      return *job;
  }
  if (auto job = job_in_variables_of(pid)) return *job;
  refuse(
      "neither process {} nor a child of it has the variables of a job\n  next: name a worker or "
      "its launcher; under srun, give --job slurm-JOB.STEP",
      pid);
}

RunningJob job_named(const std::string& name) {
  const AddressFile file(name);
  if (const auto address = file.read()) return {*address, token_for(Variables(), name)};
  refuse("no job is named {}\n  next: the running ones each have a file in {}", quote(name),
         std::filesystem::path(file.path()).parent_path().string());
}

message::Status ask_for_status(const RunningJob& job) {
  const std::string tracker = "the tracker at " + job.tracker.text();
  Dialled found = contact(job.tracker, job.token, kAnswerSeconds);
  if (found.wrong_token) {
    refuse(
        "{} has another token\n  next: set TREERING_TOKEN as the job has it, or give --pid or "
        "--job instead of the address",
        tracker);
  }
  if (found.old_tracker) refuse("{} is Rabit's, which cannot be asked", tracker);
  if (!found.link)
    fail("cannot reach {}: {}\n  next: check that the job still runs", tracker, found.error);

  Reactor reactor;
  std::optional<TrackerMessage> answer;
  std::string trouble = fmt::format("it sent nothing for {:g} s", kAnswerSeconds);
  const auto on_message = [&](const Bytes& bytes) {
    if (!answer) answer = decode<TrackerMessage>(bytes);
    reactor.stop();
  };
  const auto on_end = [&](const std::string& why) {
    trouble = why;
    reactor.stop();
  };
  Channel channel(reactor, std::move(found.link), {on_message, on_end});
  channel.send(encode<WorkerMessage>(message::Ask{}));
  reactor.after(kAnswerSeconds, [&] { reactor.stop(); });
  reactor.run();
  if (!answer) fail("{} gave no answer: {}", tracker, trouble);
  if (const auto* const failed = std::get_if<message::Failed>(&*answer))
    fail("the job has failed: {}", failed->failure.message);
  if (const auto* const status = std::get_if<message::Status>(&*answer)) return *status;
  fail("{} gave another answer; use the job's version of treering", tracker);
}

}  // namespace treering
