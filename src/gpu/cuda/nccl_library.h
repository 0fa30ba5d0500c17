#pragma once

// NCCL, loaded at run time: it is large, and most machines lack it. The part of its binary
// interface that we use is declared here, so that building needs no NCCL either.

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <string>

namespace treering::gpu {

struct NcclLibrary {
  // Earlier ones write straight into the buffers of a process's other GPUs, which stream-ordered
  // memory does not allow.
  static constexpr int kOldestVersion = 22400;

  // NOLINTBEGIN(performance-enum-size): these are NCCL's sizes.
  enum class Result : int { kSuccess = 0, kInProgress = 7 };
  enum class Op : int { kSum = 0, kMax = 2, kMin = 3 };
  enum class Type : int {
    kInt8 = 0,
    kUint8 = 1,
    kInt32 = 2,
    kUint32 = 3,
    kInt64 = 4,
    kUint64 = 5,
    kFloat32 = 7,
    kFloat64 = 8
  };
  // NOLINTEND(performance-enum-size)

  struct Communicator;

  struct UniqueId {
    std::array<char, 128> bytes{};
  };

  // As 2.14.3 had it. Later versions use their defaults for the fields that they added.
  struct Config {
    std::size_t size = sizeof(Config);
    unsigned magic = 0xCAFEBEEF;
    unsigned version = 21403;
    int blocking = 0;
  };

  Result (*get_unique_id)(UniqueId*) = nullptr;
  Result (*init_rank)(Communicator**, int, UniqueId, int, Config*) = nullptr;
  Result (*get_async_error)(Communicator*, Result*) = nullptr;
  Result (*abort)(Communicator*) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*allreduce)(const void*, void*, std::size_t, Type, Op, Communicator*,
                      cudaStream_t) = nullptr;
  const char* (*get_error_string)(Result) = nullptr;
  const char* (*get_last_error)(Communicator*) = nullptr;

  int version = 0;
  std::string problem;  // if not empty, nothing else is usable

  // Loads it on first use.
  static const NcclLibrary& get();

  std::string describe(Result result) const;
};

// NCCL connects each of its algorithms on first use, and chooses among them by the size of a call.
// Communicators that are set up while this lives have only the ring, so that one trial proves all
// their links. NCCL_ALGO is the only way to ask for that. It is set only if the user has not set
// it, and only for this while, since the process's other libraries should keep NCCL's own choice.
class RingOnly {
 public:
  RingOnly();
  RingOnly(const RingOnly&) = delete;
  RingOnly& operator=(const RingOnly&) = delete;
  ~RingOnly();

 private:
  bool is_ours_;
};

}  // namespace treering::gpu
