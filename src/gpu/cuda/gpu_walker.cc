#include <mutex>

#include "gpu/backend.h"
#include "gpu/cuda/memory.h"
#include "gpu/cuda/row_packer.h"
#include "gpu/kernels/trees.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kStagingBytes = 1U << 20;

class GpuWalker final : public ModelWalker {
 public:
  GpuWalker(const Model& model, int number) : features_(model.schema.features), stream_(number) {
    std::vector<TreePlace> places;
    std::vector<Node> nodes;
    std::vector<std::uint32_t> categories;
    for (const Tree& tree : model.trees) {
      places.push_back({nodes.size(), categories.size(), tree.output});
      nodes.insert(nodes.end(), tree.nodes.begin(), tree.nodes.end());
      categories.insert(categories.end(), tree.categories.begin(), tree.categories.end());
    }
    forest_.count = static_cast<std::uint32_t>(places.size());
    memory_.plan_copy(forest_.trees, places);
    memory_.plan_copy(forest_.nodes, nodes);
    memory_.plan_copy(forest_.categories, categories);
    memory_.allocate(uploader_);
  }

  void add_trees(const Rows& rows, Scores<float> margins) override {
    const std::scoped_lock lock(mutex_);
    const std::size_t bytes = rows.count * sizeof(float);
    const Scores<float> sums{reinterpret_cast<float*>(make_room(results_, bytes * margins.outputs)),
                             rows.count, margins.outputs, rows.count};
    for (std::size_t k = 0; k < sums.outputs; ++k)
      uploader_.copy(sums.output(k), margins.output(k), bytes);
    gpu::add_trees(stream_.use(), upload(rows), forest_, sums);
    const std::byte* const fetched = fetch(bytes * sums.outputs);
    for (std::size_t k = 0; k < sums.outputs; ++k) {
      std::copy_n(fetched + k * bytes, bytes, reinterpret_cast<std::byte*>(margins.output(k)));
    }
  }

  void find_leaves(const Rows& rows, std::span<std::uint32_t> leaves) override {
    const std::scoped_lock lock(mutex_);
    const auto out = std::as_writable_bytes(leaves);
    auto* const found = reinterpret_cast<std::uint32_t*>(make_room(results_, out.size()));
    gpu::find_leaves(stream_.use(), upload(rows), forest_, found);
    std::copy_n(fetch(out.size()), out.size(), out.begin());
  }

 private:
  struct Room {
    std::byte* data = nullptr;
    std::size_t size = 0;
  };

  std::byte* make_room(Room& room, std::size_t bytes) {
    if (bytes > room.size) {
      memory_.resize(room.data, bytes + bytes / 4);
      room.size = bytes + bytes / 4;
    }
    return room.data;
  }

  RawRows upload(const Rows& rows) {
    Dataset data;
    data.add({0, rows});
    const RowPacker packer(data, {0, rows.count}, features_, alone_);
    return packer.upload(packer.all(), make_room(rows_, packer.bytes(packer.all())), uploader_);
  }

  const std::byte* fetch(std::size_t bytes) {
    fetched_.fetch(results_.data, bytes);
    stream_.synchronise();
    return fetched_.data();
  }

  std::mutex mutex_;
  std::uint32_t features_;
  OwnedStream stream_;
  ThreadPool alone_{1};
  DeviceMemory memory_{stream_};
  Uploader uploader_{stream_, kStagingBytes, alone_};
  Pinned fetched_{stream_};
  Forest forest_;
  Room rows_;
  Room results_;
};

}  // namespace

std::unique_ptr<ModelWalker> gpu_walker(const Model& model, int number) {
  return std::make_unique<GpuWalker>(model, number);
}

}  // namespace treering::gpu
