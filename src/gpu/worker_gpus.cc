#include "gpu/worker_gpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/system.h"
#include "base/text.h"
#include "collective/agree.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kRanksShown = 32;

GpuRequest with_environment(GpuRequest request) {
  const auto text = environment_variable("TREERING_GPUS");
  if (!text) return request;
  request.count = parse_as<std::int32_t>(*text).value_or(-1);
  if (request.count < 0 || request.count > kMaxGpus) {
    refuse("TREERING_GPUS is {}, but must be a whole number from 0 to {}", quote(*text), kMaxGpus);
  }
  request.wanted = !request.ruled_out;
  return request;
}

std::string describe(std::span<const GpuInfo> gpus) {
  if (gpus.empty()) return "CPU";
  std::vector<std::string> numbers;
  std::set<std::string> names;
  for (const GpuInfo& gpu : gpus) {
    numbers.push_back(fmt::format("cuda:{}", gpu.number));
    names.insert(gpu.name);
  }
  return fmt::format("{} ({})", fmt::join(numbers, ", "), fmt::join(names, ", "));
}

}  // namespace

WorkerGpus::WorkerGpus(GpuRequest request, const Tuning& tuning)
    : wish_{host_name(), with_environment(request)}, tuning_(tuning) {
  if (!wish_.request.wanted || wish_.request.count == 0) return;
  Inventory found = find_gpus();
  wish_.visible = std::move(found.gpus);
  no_gpu_because_ = std::move(found.problem);
}

void WorkerGpus::place(Group& group) {
  check_together(group,
                 [&] { check_wish(wish_, environment_variable("TREERING_SHARE_GPUS") == "1"); });
  placed_ = place_gpus(group.allgather_values(wish_));
  rank_ = group.rank();
  wish_.held = placed_[rank_];
  if (!backend_ && count() > 0) {
    std::vector<int> numbers;
    for (const GpuInfo& gpu : placed_[rank_]) numbers.push_back(gpu.number);
    backend_ = open_gpus(numbers, tuning_);
  }
  transport_ = agree_on_transport(group, count(), nccl_failure_);
}

WorkerGpus::Connection WorkerGpus::connect(Group& group) {
  if (!backend_) return nullptr;
  const bool tried = transport_.nccl;
  transport_ = backend_->connect(group, transport_);
  if (tried) nccl_failure_ = transport_.why_not_nccl;
  return Connection(backend_.get());
}

std::string_view WorkerGpus::transport_name() const {
  if (transport_.nccl) return "nccl";
  return placed_.size() > 1 ? "tcp" : "none";
}

std::string WorkerGpus::cpu_warning() const {
  if (no_gpu_because_.empty()) return "";
  return fmt::format("warning: on {}, {}, so the CPU takes over; the model is the same", wish_.host,
                     no_gpu_because_);
}

std::string WorkerGpus::transport_notice() const {
  if (transport_.why_not_nccl.empty()) return "";
  return fmt::format("summing {} instead of NCCL, as {}; the model is the same",
                     placed_.size() > 1 ? "over TCP" : "on the host", transport_.why_not_nccl);
}

std::string WorkerGpus::layout(const Group& group) const {
  if (std::ranges::all_of(placed_, &std::vector<GpuInfo>::empty)) return "";
  std::string text = fmt::format("devices (transport: {})", transport_name());
  for (std::size_t rank = 0; rank < std::min(placed_.size(), kRanksShown); ++rank) {
    text += fmt::format("\n  {}: {}", group.name(rank), describe(placed_[rank]));
  }
  if (placed_.size() > kRanksShown) {
    text += fmt::format("\n  and {} more", placed_.size() - kRanksShown);
  }
  return text;
}

}  // namespace treering::gpu
