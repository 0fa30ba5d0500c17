#include "gpu/cuda/batch_pipeline.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <optional>

#include "base/interrupt.h"
#include "gpu/cuda/pinned.h"
#include "gpu/cuda/row_packer.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kSmallestBuffer = 64 << 10;
constexpr std::size_t kStagingBytes = 8 << 20;
constexpr std::size_t kModelStagingBytes = 1 << 20;
constexpr std::size_t kLargestChunk = 256 << 20;
constexpr std::size_t kScratchPerChunkByte = 4;
// Only a huge row or a huge tree needs more than this, and its buffers are not kept.
constexpr std::size_t kLargestKept = 256 << 20;
constexpr std::size_t kBytesPerTask = 256 << 10;

// A stream, and the buffers for the one chunk that is under way on it.
class Channel {
 public:
  Channel(int device, ThreadPool& pool) : stream_(device), pool_(pool) {}

  cudaStream_t stream() const { return stream_.use(); }

  RawRows upload_rows(const RowPacker& packer, Range rows) {
    return packer.upload(rows, reserve(rows_, packer.room(rows, stream_.device)), uploader_);
  }

  BaseMargins upload_margins(Scores<const float> margins) {
    const std::size_t bytes = margins.rows * sizeof(float);
    auto* const to = reinterpret_cast<float*>(reserve(margins_, margins.outputs * bytes));
    for (std::size_t k = 0; k < margins.outputs; ++k)
      uploader_.copy(to + k * margins.rows, margins.output(k), bytes);
    return {to, margins.rows, 1};
  }

  std::byte* scratch(std::size_t bytes) { return reserve(scratch_, bytes); }
  float* results(std::size_t count) {
    return reinterpret_cast<float*>(reserve(results_, count * sizeof(float)));
  }

  // The results are in `out` after `finish`.
  void fetch_results(std::span<float> out) {
    fetched_.fetch(results_.data(), out.size_bytes());
    awaited_ = std::as_writable_bytes(out);
  }

  void finish() {
    stream_.synchronise();
    const std::span<std::byte> out = std::exchange(awaited_, {});
    pool_.run_ranges(out.size(), kBytesPerTask, [&](Range part, std::size_t /*thread*/) {
      std::memcpy(&out[part.begin], fetched_.data() + part.begin, part.size());
    });
  }

  bool oversized() const { return oversized_; }

 private:
  // Sizes are rounded up, so that batches of slowly growing size rarely allocate.
  std::byte* reserve(Scratch<std::byte>& buffer, std::size_t bytes) {
    if (bytes == 0) return nullptr;
    oversized_ = oversized_ || bytes > kLargestKept;
    return buffer.reserve(oversized_ ? bytes : std::bit_ceil(std::max(bytes, kSmallestBuffer)));
  }

  OwnedStream stream_;
  ThreadPool& pool_;
  DeviceMemory memory_{stream_};
  Scratch<std::byte> rows_{memory_};
  Scratch<std::byte> margins_{memory_};
  Scratch<std::byte> scratch_{memory_};
  Scratch<std::byte> results_{memory_};
  bool oversized_ = false;
  Uploader uploader_{stream_, kStagingBytes, pool_};
  Pinned fetched_{stream_};
  std::span<std::byte> awaited_;
};

// All that one batch needs besides the model. A channel is opened when it is first needed.
class Workspace {
 public:
  explicit Workspace(int device) : device_(device) {}

  // The new pool takes the old one's address, so the channels' references stay valid.
  ThreadPool& use_threads(std::size_t threads) {
    if (!pool_ || pool_->size() != threads) pool_.emplace(threads);
    return *pool_;
  }

  // Waits until the channel is free.
  Channel& next_channel() {
    check_interrupt();
    std::optional<Channel>& channel = channels_.at(chunks_ % channels_.size());
    if (!channel) channel.emplace(device_, pool_.value());
    if (chunks_++ >= channels_.size()) channel->finish();
    return *channel;
  }

  void finish() {
    for (std::size_t i = chunks_ - std::min(chunks_, channels_.size()); i < chunks_; ++i) {
      std::optional<Channel>& channel = channels_.at(i % channels_.size());
      channel.value().finish();
      if (channel.value().oversized()) channel.reset();
    }
    chunks_ = 0;
  }

 private:
  int device_;
  std::optional<ThreadPool> pool_;
  std::array<std::optional<Channel>, 2> channels_;
  std::size_t chunks_ = 0;  // of this batch so far
};

class Pipeline final : public Predictor {
 public:
  Pipeline(const PredictorSetup& setup, const ModelLoader& load)
      : features_(setup.features),
        chunk_bytes_(std::min(setup.tuning.upload_bytes, kLargestChunk)),
        stream_(setup.device),
        size_(gpu_size(setup.device, setup.tuning.shared_bytes)) {
    ThreadPool alone(1);
    Uploader uploader(stream_, kModelStagingBytes, alone);
    memory_.plan_copy(base_.data, setup.base_margins);
    memory_.allocate(uploader);
    stream_.use();
    model_ = load(memory_, uploader);
    stream_.synchronise();
  }

  void predict(const Batch& batch) override {
    // A signal handler may predict while its thread holds the lock. It then gets a workspace of its
    // own. An exception destroys the workspace, which waits for the work that is under way.
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<Workspace> workspace = std::move(idle_);
    if (!workspace) workspace = std::make_unique<Workspace>(stream_.device);
    const RowPacker packer(batch.data, {0, batch.data.rows()}, features_,
                           workspace->use_threads(batch.threads));
    const std::size_t most = most_rows(batch);
    for (const Range run : packer.chunks(chunk_bytes_, stream_.device)) {
      for (std::size_t first = run.begin; first < run.end; first += most) {
        Channel& channel = workspace->next_channel();
        const RawRows rows = channel.upload_rows(packer, {first, std::min(first + most, run.end)});
        start_chunk(batch, first, rows, channel);
      }
    }
    workspace->finish();
    idle_ = std::move(workspace);
  }

 private:
  // The most rows in a chunk for which its other buffers stay within their limits.
  std::size_t most_rows(const Batch& batch) const {
    const bool uploads_margins =
        batch.base_margins.data != nullptr && !batch.base_margins_on_device;
    const std::size_t per_row =
        std::max({batch.out_on_device ? 0 : model_->width() * sizeof(float),
                  uploads_margins ? batch.base_margins.outputs * sizeof(float) : 0,
                  divide_up(model_->scratch_per_row(), kScratchPerChunkByte)});
    return per_row == 0 ? batch.data.rows() : std::max<std::size_t>(chunk_bytes_ / per_row, 1);
  }

  void start_chunk(const Batch& batch, std::size_t first, const RawRows& rows,
                   Channel& channel) const {
    BaseMargins base = base_;
    if (batch.base_margins.data != nullptr) {
      const Scores<const float> given = batch.base_margins.slice(first, rows.count);
      base = batch.base_margins_on_device ? BaseMargins{given.data, given.stride, 1}
                                          : channel.upload_margins(given);
    }
    const std::span out(batch.out + first * model_->width(), rows.count * model_->width());
    std::byte* const scratch = channel.scratch(model_->scratch_bytes(size_, rows.count));
    float* const results = batch.out_on_device ? out.data() : channel.results(out.size());
    model_->predict(channel.stream(), size_, rows, base, scratch, results);
    if (!batch.out_on_device) channel.fetch_results(out);
  }

  std::uint32_t features_;
  std::size_t chunk_bytes_;
  OwnedStream stream_;
  GpuSize size_;
  DeviceMemory memory_{stream_};
  std::unique_ptr<ResidentModel> model_;
  BaseMargins base_;
  std::recursive_mutex mutex_;
  std::unique_ptr<Workspace> idle_;
};

}  // namespace

std::unique_ptr<Predictor> make_pipeline(const PredictorSetup& setup, const ModelLoader& load) {
  return std::make_unique<Pipeline>(setup, load);
}

}  // namespace treering::gpu
