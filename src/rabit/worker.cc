#include "rabit/worker.h"

#include <fmt/format.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace rabit::worker {
namespace {

using Moment = std::array<std::uint64_t, 4>;  // rank, version, call and attempt

struct Worker {
  std::optional<treering::Communicator> job;
  bool started = false;
  std::set<Moment> deaths;
  std::uint64_t calls = 0;
  std::terminate_handler earlier_handler = nullptr;
};

Worker& self() {
  static Worker worker;
  return worker;
}

Moment parse_moment(const std::string& text) {
  const std::vector<std::string> parts = treering::split(text, ',');
  Moment moment{};
  for (std::size_t i = 0; i < moment.size(); ++i) {
    const auto number =
        parts.size() == moment.size() ? treering::parse_as<std::uint64_t>(parts[i]) : std::nullopt;
    if (!number)
      treering::refuse("mock={} must be RANK,VERSION,SEQNO,ATTEMPT", treering::printable(text));
    moment.at(i) = *number;
  }
  return moment;
}

// Rabit's launchers pass these as arguments, which override the environment.
void take_argument(const std::string& word) {
  static const std::map<std::string, std::string> old_names = {
      {"rabit_tracker_uri", "DMLC_TRACKER_URI"},
      {"rabit_tracker_port", "DMLC_TRACKER_PORT"},
      {"rabit_task_id", "DMLC_TASK_ID"},
      {"rabit_num_trial", "DMLC_NUM_ATTEMPT"}};
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos) return;
  const std::string name = word.substr(0, equals);
  const std::string value = word.substr(equals + 1);
  if (name == "mock") self().deaths.insert(parse_moment(value));
  for (const auto& [old_name, variable] : old_names) {
    if (name != old_name && name != variable) continue;
    ::setenv(variable.c_str(), value == "NULL" ? "" : value.c_str(), 1);
  }
}

[[noreturn]] void on_uncaught_exception() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    exit_with(error);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no text to show
  }
  self().earlier_handler();
  std::abort();
}

}  // namespace

void start(int argc, char** argv) {
  Worker& worker = self();
  if (worker.started) return;
  if (worker.earlier_handler == nullptr)
    worker.earlier_handler = std::set_terminate(on_uncaught_exception);
  worker.job.reset();
  worker.deaths.clear();
  worker.calls = 0;
  for (int i = 0; i < argc; ++i) take_argument(argv[i]);
  worker.job.emplace();
  worker.started = true;
}

void finish() {
  Worker& worker = self();
  if (!worker.started) return;
  count_call("Finalize");
  job().finalize();
  worker.job.reset();
  worker.started = false;
  worker.deaths.clear();
  std::set_terminate(std::exchange(worker.earlier_handler, nullptr));
}

treering::Communicator& job() {
  std::optional<treering::Communicator>& held = self().job;
  return held ? *held : held.emplace(treering::Alone{});
}

void count_call(const char* name) {
  Worker& worker = self();
  const Moment now = {job().rank(), job().version(), worker.calls++, job().attempt()};
  if (!worker.deaths.contains(now)) return;
  treering::log_notice(
      fmt::format("mock={} kills rank {} in {}", fmt::join(now, ","), now[0], name));
  static_cast<void>(std::fflush(nullptr));
  static_cast<void>(std::raise(SIGKILL));
}

void restart_count() { self().calls = 0; }

void exit_with(const std::exception& error) {
  const treering::Failure failure = treering::describe(error);
  if (!self().started) treering::log_error(failure.message);
  const int status = self().started ? job().fail(error) : failure.status;
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(status);
}

}  // namespace rabit::worker
