#pragma once

// The part of NCCL's binary interface that the stand-in has. It is declared apart from the
// product's own declarations, so that each checks the other.

#include <driver_types.h>

#include <array>
#include <cstddef>

// NOLINTBEGIN(performance-enum-size, readability-identifier-naming): these are NCCL's.
extern "C" {

enum ncclResult_t : int {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
};

enum ncclRedOp_t : int { ncclSum = 0, ncclMax = 2, ncclMin = 3 };

enum ncclDataType_t : int {
  ncclInt8 = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat32 = 7,
  ncclFloat64 = 8,
};

using ncclComm_t = struct ncclComm*;

struct ncclUniqueId {
  std::array<char, 128> internal;
};

// As in 2.14. The fields that later versions add only tune speed.
struct ncclConfig_t {
  std::size_t size = sizeof(ncclConfig_t);
  unsigned magic = 0xCAFEBEEF;
  unsigned version = 21403;
  int blocking = 1;
};

ncclResult_t ncclGetVersion(int* version);
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state);
ncclResult_t ncclCommAbort(ncclComm_t handle);
ncclResult_t ncclGroupStart();
ncclResult_t ncclGroupEnd();
ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream);
const char* ncclGetErrorString(ncclResult_t result);
const char* ncclGetLastError(ncclComm_t handle);

}  // extern "C"
// NOLINTEND(performance-enum-size, readability-identifier-naming)
