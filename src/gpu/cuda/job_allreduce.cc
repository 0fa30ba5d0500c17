#include "gpu/job_allreduce.h"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>

#include "base/system.h"
#include "collective/job.h"
#include "gpu/backend.h"
#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/memory.h"

namespace treering::gpu {
namespace {

// Logged results stay on the GPU up to this share of the log's limit. Later ones go to the host.
constexpr std::uint64_t kLogShareOnGpu = 4;

// One GPU's memory for results. It has its own stream, since the log may outlive the caller's.
struct ResultMemory {
  explicit ResultMemory(int device) : stream(device) {}

  OwnedStream stream;
  DeviceMemory memory{stream};
  std::size_t bytes_in_use = 0;
};

// Any stream may use it at once, and must have finished with it before it is destroyed.
class ResultBlock {
 public:
  ResultBlock(std::shared_ptr<ResultMemory> home, std::size_t size)
      : home_(std::move(home)), size_(size) {
    try {
      home_->memory.resize(data_, size);
    } catch (const WorkerError&) {
      throw;
    } catch (const Error&) {
      fail(
          "cuda:{} on {} has too little memory for allreduce's copy of {} bytes\n  next: reduce "
          "less at a time",
          home_->stream.device, host_name(), size);
    }
    home_->stream.synchronise();
    home_->bytes_in_use += size;
  }
  ResultBlock(const ResultBlock&) = delete;
  ResultBlock& operator=(const ResultBlock&) = delete;
  ~ResultBlock() {
    home_->bytes_in_use -= size_;
    home_->memory.resize(data_, 0);
  }

  std::byte* data() const { return data_; }

  Bytes fetch(std::size_t bytes) const {
    const DeviceGuard guard;
    return home_->stream.fetch(data_, bytes);
  }

 private:
  std::shared_ptr<ResultMemory> home_;
  std::size_t size_;
  std::byte* data_ = nullptr;
};

// NCCL's communicators, which last until the group breaks.
class Connection {
 public:
  explicit Connection(const std::vector<Stream>& streams) : streams_(streams) {}

  // Collective. Null if the ranks cannot all use NCCL.
  GpuGroup* get(Group& group, Session& session) {
    // A program may have several of these, which need not pair up in the same way in each call.
    const std::int64_t ours = links_ && generation_ == group.generation() ? first_call_ : 0;
    std::array extremes = {ours, -ours};
    group.allreduce(extremes, max_of<std::int64_t>());
    if (ours == 0 || extremes[0] != -extremes[1]) open(group, session);
    return links_ && links_->transport().nccl ? &*links_ : nullptr;
  }

  // Aborts whatever is under way, and leaves the streams idle.
  void close() { links_.reset(); }

 private:
  void open(Group& group, Session& session) {
    close();
    generation_ = group.generation();
    first_call_ = static_cast<std::int64_t>(group.calls());
    const Transport agreed = agree_on_transport(group, streams_.size(), find_obstacle(group));
    const std::string& why_not = links_.emplace(group, streams_, agreed).transport().why_not_nccl;
    if (agreed.nccl) failure_ = why_not;
    if (why_not.empty()) return;
    session.notice("allreduce", "allreduce goes through the host instead of NCCL, as " + why_not);
  }

  std::string find_obstacle(Group& group) const {
    GpuWish ours{.host = host_name(), .visible = find_gpus().gpus};
    std::erase_if(ours.visible, [&](const GpuInfo& gpu) {
      return std::ranges::count(streams_, gpu.number, &Stream::device) == 0;
    });
    const std::vector<GpuWish> wishes = group.allgather_values(ours);
    std::vector<std::vector<GpuInfo>> used(wishes.size());
    std::ranges::transform(wishes, used.begin(), &GpuWish::visible);
    const auto sharers = find_sharers(wishes, used);
    if (!sharers || environment_variable("TREERING_SHARE_GPUS") == "1") return failure_;
    return fmt::format("{} and {} share a GPU", group.name(sharers->first),
                       group.name(sharers->second));
  }

  const std::vector<Stream>& streams_;
  std::optional<GpuGroup> links_;
  std::uint32_t generation_ = 0;
  std::int64_t first_call_ = 0;  // the group's count of calls when the links were made
  std::string failure_;          // set-up that failed once is not waited for again
};

class CudaJobAllreduce final : public JobAllreduce, GpuCall {
 public:
  explicit CudaJobAllreduce(std::vector<Stream> streams) : streams_(std::move(streams)) {}

  void run(Job& job, std::span<void* const> buffers, std::size_t count,
           const Reducer& reducer) override {
    const DeviceGuard guard;
    call_ = {&job.session(), buffers, count, reducer, count * reducer.element_size};
    used_nccl_ = false;
    job.allreduce_on_gpus(call_.bytes, reducer, *this);
  }

  bool used_nccl() const override { return used_nccl_; }

 private:
  Result run(Group& group, std::uint64_t log_limit) override {
    check_buffers();
    if (group.size() == 1 && streams_.size() == 1) {
      streams_[0].synchronise();
      return {};
    }
    const bool suits_nccl = call_.bytes > 0 && NcclRanks::supports(call_.reducer);
    if (suits_nccl && group.all_on_gpus(call_.bytes, call_.reducer)) {
      GpuGroup* const links = connection_.get(group, *call_.session);
      if (links != nullptr && links->uses_nccl_for(call_.reducer))
        return over_nccl(group, *links, log_limit);
    }
    return through_host(group);
  }

  void replay(std::span<const std::byte> result) override {
    check_buffers();
    fill_buffers(std::vector<const void*>(streams_.size(), result.data()));
  }

  void check_buffers() const {
    if (call_.buffers.size() != streams_.size()) {
      fail("allreduce got {} buffers for {} GPUs", call_.buffers.size(), streams_.size());
    }
    if (call_.count > SIZE_MAX / 4 / call_.reducer.element_size) {
      fail("allreduce cannot take {} values", call_.count);
    }
    for (std::size_t i = 0; call_.bytes > 0 && i < streams_.size(); ++i) {
      cudaPointerAttributes found{};
      streams_[i].use();
      check(cudaPointerGetAttributes(&found, call_.buffers[i]), "look at a buffer");
      const bool is_there =
          found.type == cudaMemoryTypeDevice && found.device == streams_[i].device;
      if (is_there || found.type == cudaMemoryTypeManaged) continue;
      fail(
          "allreduce's buffer {} is not in the memory of cuda:{}\n  next: give each stream a "
          "buffer on its GPU, or use Communicator::allreduce for values on the host",
          i, streams_[i].device);
    }
  }

  template <class Pointer>
  void fill_buffers(const std::vector<Pointer>& sources) const {
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      streams_[i].copy(call_.buffers[i], sources[i], call_.bytes);
    }
    for (const Stream& stream : streams_) stream.synchronise();
  }

  Result through_host(Group& group) {
    const auto download = [&](std::size_t i) {
      return streams_[i].fetch(static_cast<const std::byte*>(call_.buffers[i]), call_.bytes);
    };
    Bytes result = download(0);
    for (std::size_t i = 1; i < streams_.size(); ++i) {
      const Bytes more = download(i);
      call_.reducer.apply(result.data(), more.data(), more.size(), call_.reducer.element_size);
    }
    group.allreduce(result, call_.reducer);
    replay(result);
    return {std::move(result)};
  }

  Result over_nccl(Group& group, GpuGroup& links, std::uint64_t log_limit) {
    while (homes_.size() < streams_.size())
      homes_.push_back(std::make_shared<ResultMemory>(streams_[homes_.size()].device));
    std::shared_ptr<ResultBlock> logged;
    if (homes_[0]->bytes_in_use + call_.bytes <= log_limit / kLogShareOnGpu)
      logged = std::make_shared<ResultBlock>(homes_[0], call_.bytes);

    // NCCL works on copies, which have room for the checks, and so a break leaves the input.
    std::deque<ResultBlock> blocks;
    std::vector<void*> copies;
    copies.reserve(homes_.size());
    const std::size_t room = bytes_with_checks(call_.count, call_.reducer);
    for (const auto& home : homes_) copies.push_back(blocks.emplace_back(home, room).data());
    for (std::size_t i = 0; i < streams_.size(); ++i) {
      streams_[i].copy(copies[i], call_.buffers[i], call_.bytes);
    }
    reduce(group, links, copies);
    if (logged) streams_[0].copy(logged->data(), copies[0], call_.bytes);
    fill_buffers(copies);
    if (logged) return {.fetch = [logged, bytes = call_.bytes] { return logged->fetch(bytes); }};
    return {log_limit == 0 ? Bytes{} : blocks[0].fetch(call_.bytes)};
  }

  void reduce(Group& group, GpuGroup& links, std::span<void* const> buffers) try {
    links.allreduce(buffers, call_.count, call_.reducer);
    links.wait();
    group.barrier();  // a peer may have seen damage, or have given up and left garbage here
    used_nccl_ = true;
  } catch (...) {
    connection_.close();  // before the buffers go, since NCCL may still write to them
    throw;
  }

  struct Arguments {
    Session* session = nullptr;
    std::span<void* const> buffers;
    std::size_t count = 0;
    Reducer reducer;
    std::size_t bytes = 0;
  };

  std::vector<Stream> streams_;
  std::vector<std::shared_ptr<ResultMemory>> homes_;
  Connection connection_{streams_};
  Arguments call_;  // of the call that is under way
  bool used_nccl_ = false;
};

}  // namespace

std::unique_ptr<JobAllreduce> make_job_allreduce(const std::vector<GpuStream>& streams) {
  if (streams.empty()) refuse("a GpuGroup needs at least one stream");
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) {
    refuse("allreduce was given buffers on a GPU, but {}", find_gpus().problem);
  }
  std::vector<Stream> ours;
  for (const auto& [device, handle] : streams) {
    if (device < 0 || device >= count) {
      refuse("there is no cuda:{}\n  next: name one below {}, or check CUDA_VISIBLE_DEVICES",
             device, count);
    }
    ours.push_back({device, handle});
  }
  return std::make_unique<CudaJobAllreduce>(std::move(ours));
}

}  // namespace treering::gpu
