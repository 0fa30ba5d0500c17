#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cluster/running_job.h"
#include "train/report/run_record.h"

namespace treering {
namespace {

constexpr std::size_t kFaultsShown = 5;

std::string state_of(const message::RankStatus& rank) {
  if (rank.waited <= 0) return rank.state;
  const std::uint32_t task = rank.activity.awaited;
  return fmt::format("waiting {}{}", duration_of(rank.waited),
                     task == kAnyTask ? "" : fmt::format(" for rank {}", task));
}

std::string as_text(const message::Status& status) {
  std::vector<std::vector<std::string>> rows = {
      {"rank", "host", "pid", "devices", "state", "at", "last heartbeat", "latest collective"}};
  for (const message::RankStatus& rank : status.ranks) {
    rows.push_back(
        {std::to_string(rows.size() - 1), rank.host, rank.pid == 0 ? "" : std::to_string(rank.pid),
         rank.activity.devices, state_of(rank), rank.activity.place,
         rank.silence ? fmt::format("{:.1f} s ago", *rank.silence) : "", rank.activity.call});
  }
  std::string text =
      fmt::format("{}, {} since the first joined, generation {}, {}\n{}",
                  count_of(status.ranks.size(), "rank"), duration_of(status.seconds),
                  status.generation, count_of(status.faults.count, "fault"), aligned(rows));
  const std::span faults = status.faults.first;
  for (const message::Fault& fault : faults.last(std::min(faults.size(), kFaultsShown)))
    text += fmt::format("fault at {:.1f} s, {}\n", fault.seconds, on_one_line(describe(fault)));
  return text;
}

std::string as_json(const message::Status& status) {
  using Json = nlohmann::ordered_json;
  Json all = {{"seconds", status.seconds},
              {"generation", status.generation},
              {"faults", status.faults.count},
              {"ranks", Json::array()}};
  for (const auto& [host, pid, state, activity, waited, silence] : status.ranks) {
    const bool awaits_one = waited > 0 && activity.awaited != kAnyTask;
    all["ranks"].push_back({{"rank", all["ranks"].size()},
                            {"host", host},
                            {"pid", pid},
                            {"devices", activity.devices},
                            {"state", state},
                            {"at", activity.place},
                            {"collective", activity.call},
                            {"seconds_waiting", waited},
                            {"waiting_for", awaits_one ? Json(activity.awaited) : Json()},
                            {"seconds_since_heartbeat", silence ? Json(*silence) : Json()}});
  }
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

int show_status(const RunningJob& job, bool json) {
  const message::Status status = ask_for_status(job);
  write_result(json ? as_json(status) : as_text(status));
  return 0;
}

}  // namespace treering
