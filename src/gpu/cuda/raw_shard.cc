#include "gpu/cuda/raw_shard.h"

#include <algorithm>

namespace treering::gpu {

RawShard::RawShard(const Dataset& set, Range rows, std::uint32_t features, const Stream& stream,
                   ThreadPool& pool, const Tuning& tuning)
    : stream_(stream),
      rows_(rows),
      pool_(pool),
      upload_bytes_(tuning.upload_bytes),
      packer_(set, rows, features, pool),
      memory_(stream) {
  plan_chunks(SIZE_MAX);
  const std::size_t room = bytes_to_become_resident();
  if (room > 0 && room > available_memory(stream, tuning.memory_bytes) / 2) evict();
}

RawShard::~RawShard() {
  const DeviceGuard guard;
  set_device(stream_.device);
  cudaStreamSynchronize(stream_.handle);
}

void RawShard::plan_chunks(std::size_t limit) {
  chunks_.clear();
  for (const Range rows : packer_.chunks(limit, stream_.device)) chunks_.push_back({rows});
}

std::size_t RawShard::bytes_to_become_resident() const {
  std::size_t bytes = 0;
  for (const Chunk& chunk : chunks_) {
    if (resident_ && chunk.raw.count == 0) bytes += packer_.room(chunk.rows, stream_.device);
  }
  return bytes;
}

std::size_t RawShard::bytes_for_a_pass() const {
  if (resident_) return bytes_to_become_resident();
  std::size_t bytes = 0;
  for (const Chunk& chunk : chunks_)
    bytes = std::max(bytes, packer_.room(chunk.rows, stream_.device));
  return bytes - std::min(bytes, memory_.bytes());
}

void RawShard::evict() {
  for (Chunk& chunk : chunks_) memory_.resize(chunk.place, 0);
  resident_ = false;
  plan_chunks(upload_bytes_);
}

void RawShard::for_each_chunk(const std::function<void(const RawRows&, std::uint32_t)>& visit) {
  Uploader uploader(stream_, upload_bytes_, pool_);
  for (Chunk& chunk : chunks_) {
    const auto first_row = static_cast<std::uint32_t>(chunk.rows.begin);
    const std::size_t room = packer_.room(chunk.rows, stream_.device);
    if (!resident_) {
      visit(packer_.upload(chunk.rows, passing_.reserve(room), uploader), first_row);
      continue;
    }
    if (chunk.raw.count == 0) {
      memory_.resize(chunk.place, room);
      chunk.raw = packer_.upload(chunk.rows, chunk.place, uploader);
    }
    visit(chunk.raw, first_row);
  }
}

}  // namespace treering::gpu
