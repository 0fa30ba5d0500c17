#pragma once

// Rabit's API on treering's engine, for C++11 and later. See docs/collective.md.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "rabit/internal/engine.h"
#include "rabit/internal/io.h"

namespace rabit {

// Reads `mock=RANK,VERSION,SEQNO,ATTEMPT` and the DMLC_ settings among the arguments, and joins the
// job. Until `Finalize`, an uncaught exception ends the job and is shown as the cause.
bool Init(int argc, char** argv);
bool Finalize();

int GetRank();
int GetWorldSize();
bool IsDistributed();
std::string GetProcessorName();

void TrackerPrint(const std::string& message);
void TrackerPrintf(const char* format, ...);

int LoadCheckPoint(Serializable* global, Serializable* local = nullptr);
void CheckPoint(const Serializable* global, const Serializable* local = nullptr);
// The state is serialised at once, so it may change afterwards.
void LazyCheckPoint(const Serializable* global);
int VersionNumber();

void Broadcast(void* data, std::size_t bytes, int root);

// These two take the root's size too, and count as two calls unless it is 0.
template <class T>
void Broadcast(std::vector<T>* values, int root) {
  std::uint64_t size = values->size();
  Broadcast(&size, sizeof(size), root);
  values->resize(size);
  if (size > 0) Broadcast(values->data(), size * sizeof(T), root);
}
void Broadcast(std::string* text, int root);

// This rank brings `own_count` values from `own_begin` on. The last argument is not needed.
template <class T>
void Allgather(T* values, std::size_t count, std::size_t own_begin, std::size_t own_count,
               std::size_t /*previous_count*/) {
  engine::Allgather(values, count * sizeof(T), own_begin * sizeof(T), own_count * sizeof(T));
}

namespace op {

struct Max {
  static const engine::mpi::OpType kType = engine::mpi::kMax;
  template <class T>
  static void Reduce(T& into, const T& from) {
    if (into < from) into = from;
  }
};

struct Min {
  static const engine::mpi::OpType kType = engine::mpi::kMin;
  template <class T>
  static void Reduce(T& into, const T& from) {
    if (from < into) into = from;
  }
};

struct Sum {
  static const engine::mpi::OpType kType = engine::mpi::kSum;
  template <class T>
  static void Reduce(T& into, const T& from) {
    into += from;
  }
};

struct BitOR {
  static const engine::mpi::OpType kType = engine::mpi::kBitwiseOR;
  template <class T>
  static void Reduce(T& into, const T& from) {
    into |= from;
  }
};

}  // namespace op

namespace engine {

template <class T, void (*kReduce)(T&, const T&)>
void CombineValues(void* into, const void* from, std::size_t bytes, std::size_t /*size*/) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    T ours;
    T theirs;
    std::memcpy(static_cast<void*>(&ours), static_cast<char*>(into) + at, sizeof(T));
    std::memcpy(static_cast<void*>(&theirs), static_cast<const char*>(from) + at, sizeof(T));
    kReduce(ours, theirs);
    std::memcpy(static_cast<char*>(into) + at, static_cast<void*>(&ours), sizeof(T));
  }
}

template <class T>
void CombineObjects(void* into, const void* from, std::size_t bytes, std::size_t size) {
  for (std::size_t at = 0; at < bytes; at += size) {
    utils::MemoryFixSizeBuffer our_slot(static_cast<char*>(into) + at, size);
    utils::MemoryFixSizeBuffer their_slot(static_cast<char*>(const_cast<void*>(from)) + at, size);
    T ours;
    T theirs;
    ours.Load(our_slot);
    theirs.Load(their_slot);
    ours.Reduce(theirs, size);
    our_slot.Seek(0);
    ours.Save(our_slot);
  }
}

template <class T, void (*kReduce)(T&, const T&)>
Reduction ReductionOf(int op) {
  return {CombineValues<T, kReduce>,
          sizeof(T),
          op,
          std::is_integral<T>::value,
          std::is_floating_point<T>::value,
          std::is_signed<T>::value};
}

inline std::function<void()> Bind(void (*prepare)(void*), void* argument) {
  if (prepare == nullptr) return {};
  return [=] { prepare(argument); };
}

}  // namespace engine

// `prepare` fills the values, and is not run if the result is replayed.
template <class Op, class T>
void Allreduce(T* values, std::size_t count, std::function<void()> prepare) {
  engine::Allreduce(values, count, engine::ReductionOf<T, &Op::template Reduce<T>>(Op::kType),
                    prepare);
}

template <class Op, class T>
void Allreduce(T* values, std::size_t count, void (*prepare)(void*) = nullptr,
               void* argument = nullptr) {
  Allreduce<Op>(values, count, engine::Bind(prepare, argument));
}

// For plain values with a function of the program's own, which must be associative and commutative.
template <class T, void (*kReduce)(T&, const T&)>
class Reducer {
 public:
  void Allreduce(T* values, std::size_t count, std::function<void()> prepare) {
    engine::Allreduce(values, count, engine::ReductionOf<T, kReduce>(-1), prepare);
  }
  void Allreduce(T* values, std::size_t count, void (*prepare)(void*) = nullptr,
                 void* argument = nullptr) {
    Allreduce(values, count, engine::Bind(prepare, argument));
  }
};

// For objects with `Load(Stream&)`, `Save(Stream&)` and `Reduce(const T&, size_t max_bytes)`, each
// of which takes at most `max_bytes` when saved.
template <class T>
class SerializeReducer {
 public:
  void Allreduce(T* objects, std::size_t max_bytes, std::size_t count,
                 std::function<void()> prepare) {
    std::vector<char> slots(max_bytes * count);
    const auto slot = [&](std::size_t i) {
      return utils::MemoryFixSizeBuffer(slots.data() + i * max_bytes, max_bytes);
    };
    engine::Allreduce(slots.data(), count,
                      {engine::CombineObjects<T>, max_bytes, -1, false, false, false}, [&] {
                        if (prepare) prepare();
                        for (std::size_t i = 0; i < count; ++i) {
                          auto stream = slot(i);
                          objects[i].Save(stream);
                        }
                      });
    for (std::size_t i = 0; i < count; ++i) {
      auto stream = slot(i);
      objects[i].Load(stream);
    }
  }
  void Allreduce(T* objects, std::size_t max_bytes, std::size_t count,
                 void (*prepare)(void*) = nullptr, void* argument = nullptr) {
    Allreduce(objects, max_bytes, count, engine::Bind(prepare, argument));
  }
};

}  // namespace rabit
