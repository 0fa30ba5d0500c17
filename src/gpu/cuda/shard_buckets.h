#pragma once

#include <array>
#include <span>

#include "gpu/cuda/memory.h"
#include "gpu/kernels/refinement.h"

namespace treering::gpu {

// One GPU's part in a Refinement. Every GPU of a job keeps the same buckets, and works out its own
// share of their parts. It keeps its memory from one batch of columns to the next.
class ShardBuckets {
 public:
  // What the next step has to do.
  struct Step {
    std::uint64_t cut = 0;
    std::uint64_t buckets = 0;
  };

  explicit ShardBuckets(const Stream& stream) : stream_(stream), memory_(stream) {}

  // Starts anew, and proposes a part for each whole column.
  void propose_wholes(const SortedColumns& sorted, std::uint32_t max_bin);

  // These three propose the parts of a later step. Only `fetch_step` waits, and one GPU's answer
  // holds for all.
  void plan_step();
  Step fetch_step() const;
  void propose_parts(const Step& step);

  std::size_t part_count() const { return part_count_; }
  void fetch_parts(std::span<Bucket> parts) const { stream_.fetch_into(parts, parts_.data()); }
  void replace_parts(std::span<const Bucket> parts) { parts_.assign(parts); }

  void adopt();

  // Waits for the GPU, and fetches the columns and their cuts.
  void choose_cuts(std::int64_t total_weight, std::span<Column> columns, std::span<float> cuts);

 private:
  struct ListMemory {
    explicit ListMemory(DeviceMemory& memory) : starts(memory), buckets(memory), columns(memory) {}

    Scratch<std::uint32_t> starts;
    Scratch<Bucket> buckets;
    Scratch<std::uint32_t> columns;
  };

  // Makes a list of up to `bound` buckets, in the memory that the present list does not use.
  BucketList next_list(std::size_t bound);
  void total(std::uint64_t* values, std::uint32_t count);
  Parts parts() const { return {bucket_count_, cut_before_.data(), parts_.data()}; }

  Stream stream_;
  DeviceMemory memory_;
  SortedColumns sorted_;
  BucketList list_;                 // has no buckets until the whole columns are adopted
  std::uint32_t bound_ = 0;         // the list has at most so many buckets
  std::uint32_t bucket_count_ = 0;  // known once a step is fetched
  std::size_t part_count_ = 0;

  std::array<ListMemory, 2> lists_{ListMemory(memory_), ListMemory(memory_)};
  Scratch<std::int64_t> weight_limits_{memory_};
  Scratch<std::uint64_t> cut_before_{memory_};
  Scratch<std::uint64_t> places_{memory_};
  Scratch<Bucket> parts_{memory_};
  Scratch<Column> columns_{memory_};
  Scratch<float> cuts_{memory_};
  Scratch<std::byte> cub_space_{memory_};
};

}  // namespace treering::gpu
