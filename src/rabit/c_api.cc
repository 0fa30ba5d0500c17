#include "rabit/c_api.h"

#include "rabit/rabit.h"
#include "rabit/worker.h"

namespace {

using namespace rabit::engine::mpi;

template <class Call>
auto or_exit(Call call) {
  try {
    return call();
  } catch (const std::exception& error) {
    rabit::worker::exit_with(error);
  }
}

// Calls `visit` with the buffer as a pointer to that type.
template <class Visit>
void with_type(void* values, int type, Visit visit) {
  switch (type) {
    case kChar: return visit(static_cast<signed char*>(values));
    case kUChar: return visit(static_cast<unsigned char*>(values));
    case kInt: return visit(static_cast<int*>(values));
    case kUInt: return visit(static_cast<unsigned*>(values));
    case kLong: return visit(static_cast<long*>(values));
    case kULong: return visit(static_cast<unsigned long*>(values));
    case kFloat: return visit(static_cast<float*>(values));
    case kDouble: return visit(static_cast<double*>(values));
    case kLongLong: return visit(static_cast<long long*>(values));
    case kULongLong: return visit(static_cast<unsigned long long*>(values));
    default: rabit::utils::Error("there is no data type %d", type);
  }
}

struct Blob : rabit::Serializable {
  explicit Blob(const char* data = nullptr, std::size_t size = 0) : bytes(data, data + size) {}

  void Load(rabit::Stream* in) override { in->Read(&bytes); }
  void Save(rabit::Stream* out) const override { out->Write(bytes); }

  void hand_out(char** data, rbt_ulong* size) {
    *data = bytes.data();
    *size = bytes.size();
  }

  std::string bytes;
};

}  // namespace

bool RabitInit(int argc, char** argv) {
  return or_exit([&] { return rabit::Init(argc, argv); });
}

bool RabitFinalize() { return or_exit(rabit::Finalize); }

int RabitGetRank() { return rabit::GetRank(); }
int RabitGetRingPrevRank() {
  return (RabitGetRank() + RabitGetWorldSize() - 1) % RabitGetWorldSize();
}
int RabitGetWorldSize() { return rabit::GetWorldSize(); }
int RabitIsDistributed() { return rabit::IsDistributed() ? 1 : 0; }
int RabitVersionNumber() { return rabit::VersionNumber(); }
int RabitLinkTag() { return 0; }

void RabitGetProcessorName(char* name, rbt_ulong* length, rbt_ulong capacity) {
  *length = 0;
  if (capacity == 0) return;
  *length = rabit::GetProcessorName().copy(name, capacity - 1);
  name[*length] = '\0';
}

void RabitTrackerPrint(const char* message) {
  or_exit([&] { rabit::TrackerPrint(message); });
}

void RabitAllreduce(void* values, size_t count, int type, int op, void (*prepare)(void*),
                    void* argument) {
  const auto reduce = [&]<class T>(T* typed) {
    if (op == kMax) return rabit::Allreduce<rabit::op::Max>(typed, count, prepare, argument);
    if (op == kMin) return rabit::Allreduce<rabit::op::Min>(typed, count, prepare, argument);
    if (op == kSum) return rabit::Allreduce<rabit::op::Sum>(typed, count, prepare, argument);
    if constexpr (std::is_integral_v<T>) {
      if (op == kBitwiseOR)
        return rabit::Allreduce<rabit::op::BitOR>(typed, count, prepare, argument);
    }
    rabit::utils::Error("there is no operation %d for data type %d", op, type);
  };
  or_exit([&] { with_type(values, type, reduce); });
}

void RabitBroadcast(void* data, rbt_ulong bytes, int root) {
  or_exit([&] { rabit::Broadcast(data, bytes, root); });
}

void RabitAllgather(void* values, size_t count, size_t own_begin, size_t own_count,
                    size_t previous_count, int type) {
  const auto gather = [&](auto* typed) {
    rabit::Allgather(typed, count, own_begin, own_count, previous_count);
  };
  or_exit([&] { with_type(values, type, gather); });
}

int RabitLoadCheckPoint(char** global, rbt_ulong* global_bytes, char** local,
                        rbt_ulong* local_bytes) {
  return or_exit([&] {
    static Blob shared;
    static Blob own;
    shared.bytes.clear();
    own.bytes.clear();
    const int version = rabit::LoadCheckPoint(&shared, local == nullptr ? nullptr : &own);
    shared.hand_out(global, global_bytes);
    if (local != nullptr) own.hand_out(local, local_bytes);
    return version;
  });
}

void RabitCheckPoint(const char* global, rbt_ulong global_bytes, const char* local,
                     rbt_ulong local_bytes) {
  or_exit([&] {
    const Blob shared(global, global_bytes);
    const Blob own(local, local == nullptr ? 0 : local_bytes);
    rabit::CheckPoint(&shared, local == nullptr ? nullptr : &own);
  });
}
