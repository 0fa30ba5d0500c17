#include "gpu/worker_gpus.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/number_in_range.h"
#include "base/system.h"
#include "base/text.h"
#include "binning/column_sorter.h"
#include "collective/agree.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kRanksShown = 32;

GpuRequest with_environment(GpuRequest request) {
  const auto text = environment_variable("TREERING_GPUS");
  if (!text) return request;
  request.count = number_in_range<std::int32_t>("TREERING_GPUS", *text, 0, kMaxGpus);
  request.imply();
  return request;
}

GpuRequest with_holder(GpuRequest request, std::optional<int> holder) {
  if (!holder) return request;
  request.imply();
  if (!request.first && with_environment(request).count == 1) request.first = holder;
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

// The GPUs that this process has found before. They cannot change once the driver has started, and
// describing them again can take milliseconds. A forked child must find out for itself.
class KnownGpus {
 public:
  static bool any() { return !get().empty(); }

  static Inventory find() {
    Inventory found{get()};
    if (!found.gpus.empty()) return found;
    found = find_gpus();
    const std::scoped_lock lock(mutex_);
    gpus_ = found.gpus;
    process_ = ::getpid();
    return found;
  }

 private:
  static std::vector<GpuInfo> get() {
    const std::scoped_lock lock(mutex_);
    return process_ == ::getpid() ? gpus_ : std::vector<GpuInfo>{};
  }

  static inline std::mutex mutex_;
  static inline std::vector<GpuInfo> gpus_;
  static inline pid_t process_ = 0;
};

template <class Step>
auto or_restart(Step step) {
  try {
    return step();
  } catch (const Error& error) {
    throw WorkerError(error.what());
  }
}

// For a worker that joins a running job. The memory that it lacks may be its predecessor's, and
// soon free, so it exits to be restarted and does not end the job.
class LateFactory final : public DeviceFactory {
 public:
  explicit LateFactory(std::unique_ptr<DeviceFactory> factory) : factory_(std::move(factory)) {}

  std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data,
                                            double weight_scale) override {
    return or_restart([&] { return factory_->make_sorter(data, weight_scale); });
  }

  HistogramBudget histogram_budget(const TrainingData& data, const BinLayout& layout,
                                   std::size_t outputs) override {
    return or_restart([&] { return factory_->histogram_budget(data, layout, outputs); });
  }

  std::unique_ptr<Device> make_device(const DeviceSetup& setup) override {
    return or_restart([&] { return factory_->make_device(setup); });
  }

  void drop_rows() override { factory_->drop_rows(); }

 private:
  std::unique_ptr<DeviceFactory> factory_;
};

}  // namespace

WorkerGpus::WorkerGpus(GpuRequest request, std::optional<int> holder)
    : wish_{host_name(), with_environment(with_holder(request, holder))},
      tuning_(tuning_from_environment()) {
  if (!wish_.request.wanted || wish_.request.count == 0) return;
  const auto find = [] { return Start{KnownGpus::find()}; };
  start_ = KnownGpus::any() ? std::async(std::launch::deferred, find) : std::async(find);
}

// Several GPUs must wait for NCCL to be loaded; see `place`.
void WorkerGpus::open_early() {
  if (!start_.valid() || wish_.request.count != 1 || KnownGpus::any()) return;
  const auto open_first = [](const std::shared_ptr<std::future<Start>>& earlier, GpuWish wish,
                             const Tuning& tuning) {
    Start start = earlier->get();
    wish.visible = start.inventory.gpus;
    try {
      check_wish(wish, false);
    } catch (const InputError&) {
      return start;  // `place` makes the same check, and reports it
    }
    if (!wish.visible.empty()) start.backend = open_gpus(place_gpus({&wish, 1})[0], tuning);
    return start;
  };
  // If no thread can start, std::async defers the call, but has used its arguments once already.
  const auto earlier = std::make_shared<std::future<Start>>(std::move(start_));
  start_ = std::async(open_first, earlier, wish_, tuning_);
}

void WorkerGpus::finish_start() {
  if (!start_.valid()) return;
  auto [found, backend] = start_.get();
  backend_ = std::move(backend);
  wish_.visible = std::move(found.gpus);
  if (found.problem.empty()) return;
  warning_ = fmt::format("warning: on {}, {}, so the CPU takes over; the model is the same",
                         wish_.host, found.problem);
}

void WorkerGpus::check_own_wish(bool may_share) {
  try {
    check_wish(wish_, may_share);
  } catch (const InputError& error) {
    if (!joined_late_) throw;
    settle_for_less(wish_);
    const std::string_view why = error.what();
    warning_ = fmt::format("warning: {}, and goes on with what it sees; the model is the same",
                           why.substr(0, why.find('\n')));
  }
}

void WorkerGpus::place(Group& group) {
  finish_start();
  const bool may_share = environment_variable("TREERING_SHARE_GPUS") == "1";
  const bool running = group.allreduce_value(wish_.held ? 1 : 0, max_of<int>()) > 0;
  if (!wish_.held) joined_late_ = running;
  check_together(group, [&] { check_own_wish(may_share); });
  const std::vector<GpuWish> wishes = group.allgather_values(wish_);
  placed_ = place_gpus(wishes);
  rank_ = group.rank();
  wish_.held = placed_[rank_];
  std::string obstacle = nccl_failure_;
  if (const auto sharers = find_sharers(wishes, placed_); sharers && !may_share) {
    obstacle = fmt::format("{} and {} share a GPU", group.name(sharers->first),
                           group.name(sharers->second));
  }
  transport_ = agree_on_transport(group, count(), obstacle);
  // Only now: loading NCCL sets a variable, while the thread that opens the GPUs reads them.
  if (!backend_ && count() > 0) backend_ = open_gpus(placed_[rank_], tuning_);
}

std::unique_ptr<DeviceFactory> WorkerGpus::device(ThreadPool& pool) {
  if (!joined_late_) return backend_->device(pool);
  return std::make_unique<LateFactory>(backend_->device(pool));
}

WorkerGpus::Connection WorkerGpus::connect(Group& group) {
  if (!backend_) return nullptr;
  const bool tried = transport_.nccl;
  transport_ = backend_->connect(group, transport_);
  if (tried) nccl_failure_ = transport_.why_not_nccl;
  return Connection(backend_.get());
}

std::string_view WorkerGpus::transport_name() const {
  return transport_.nccl ? "nccl" : transport_.links;
}

std::string WorkerGpus::transport_notice() const {
  if (transport_.why_not_nccl.empty()) return "";
  const bool over_tcp = transport_.links.ends_with("tcp");
  return fmt::format("summing {} instead of NCCL, as {}; the model is the same",
                     over_tcp ? "over TCP" : "on the host", transport_.why_not_nccl);
}

std::string WorkerGpus::devices(std::size_t threads) const {
  if (count() > 0) return describe(placed_[rank_]);
  return fmt::format("CPU ({})", count_of(threads, "thread"));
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
