#pragma once

// What the templates of rabit.h need of the library.

#include <cstddef>
#include <functional>

namespace rabit {
namespace engine {
namespace mpi {

enum OpType { kMax = 0, kMin = 1, kSum = 2, kBitwiseOR = 3 };
enum DataType { kChar, kUChar, kInt, kUInt, kLong, kULong, kFloat, kDouble, kLongLong, kULongLong };

}  // namespace mpi

// Combines `bytes` bytes of elements, which need not be aligned.
using Combine = void (*)(void* into, const void* from, std::size_t bytes, std::size_t element_size);

// Besides `combine`, it is what the ranks' calls must agree on.
struct Reduction {
  Combine combine;
  std::size_t element_size;
  int op;  // an OpType, or -1 for the program's own
  bool is_integer;
  bool is_float;
  bool is_signed;
};

void Allreduce(void* data, std::size_t count, const Reduction& reduction,
               const std::function<void()>& prepare);
void Allgather(void* data, std::size_t bytes, std::size_t own_begin, std::size_t own_bytes);

}  // namespace engine
}  // namespace rabit
