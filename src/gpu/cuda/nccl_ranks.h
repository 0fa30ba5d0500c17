#pragma once

#include <future>
#include <span>
#include <vector>

#include "base/error.h"
#include "gpu/cuda/nccl_library.h"
#include "gpu/cuda/stream.h"
#include "treering/reducer.h"

namespace treering::gpu {

class NcclError : public Error {
 public:
  using Error::Error;
};

// One worker's NCCL communicators, one for each GPU. No call waits for a peer.
class NcclRanks {
 public:
  // If NCCL does not let go of the streams within `abort_seconds` of the destructor's start, the
  // process exits.
  NcclRanks(std::vector<Stream> streams, double abort_seconds);
  NcclRanks(const NcclRanks&) = delete;
  NcclRanks& operator=(const NcclRanks&) = delete;
  // Aborts whatever is under way, and leaves the streams idle.
  ~NcclRanks();

  static bool supports(const Reducer& reducer);

  // First of all, since taking memory can wait for NCCL's work on the GPU.
  void reserve_trial();
  NcclLibrary::UniqueId make_id() const;
  void join(const NcclLibrary::UniqueId& id, std::size_t first_rank, std::size_t ranks);
  void allreduce(std::span<void* const> buffers, std::size_t count, const Reducer& reducer);
  // An allreduce on memory of its own, large enough to use every link. NCCL makes its links in the
  // first call, which is where a wrong network shows.
  void try_out();

  // Whether the last call has taken effect. Until then, nothing else may be put on the streams.
  bool ready();

 private:
  void check_result(NcclLibrary::Result result) const;
  template <class Call>
  void for_each_in_group(Call call);
  std::future<void> start_abort() const;

  const NcclLibrary& nccl_ = NcclLibrary::get();
  std::vector<Stream> streams_;
  double abort_seconds_;
  std::vector<NcclLibrary::Communicator*> communicators_;
  std::vector<void*> trial_;
  bool call_pending_ = false;  // one that may yet be put on the streams, with the caller's buffers
};

}  // namespace treering::gpu
