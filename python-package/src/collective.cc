#include "treering/collective.h"

#include <dmlc/io.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

#include "base/text.h"
#include "bindings.h"
#include "cluster/find_job.h"
#include "collective/job.h"
#include "gpu/device_array.h"
#include "gpu/job_allreduce.h"

namespace treering::python {
namespace {

Bytes from_python(const nb::bytes& bytes) {
  const auto* const first = static_cast<const std::byte*>(bytes.data());
  return {first, first + bytes.size()};
}

struct Pickled final : dmlc::Serializable {
  Bytes bytes;

  void Save(dmlc::Stream* stream) const override {
    const std::uint64_t size = bytes.size();
    stream->Write(&size, sizeof(size));
    stream->Write(bytes.data(), size);
  }
  void Load(dmlc::Stream* stream) override {
    std::uint64_t size = 0;
    stream->Read(&size, sizeof(size));
    bytes.resize(size);
    stream->Read(bytes.data(), size);
  }
};

template <class T>
Reducer reducer_of(const std::string& op) {
  if (op == "SUM") return sum_of<T>();
  if (op == "MIN") return min_of<T>();
  if (op == "MAX") return max_of<T>();
  if constexpr (std::is_integral_v<T>) {
    if (op == "BITWISE_AND") return bit_and_of<T>();
    if (op == "BITWISE_OR") return bit_or_of<T>();
    if (op == "BITWISE_XOR") return bit_xor_of<T>();
  }
  refuse("allreduce cannot do {} on floats", op);
}

// `kind` is NumPy's `dtype.kind`.
template <class T, class... Others>
Reducer reducer_among(const std::string& op, char kind, std::size_t size) {
  constexpr char kInteger = std::is_signed_v<T> ? 'i' : 'u';
  if (kind == (std::is_integral_v<T> ? kInteger : 'f') && size == sizeof(T)) {
    return reducer_of<T>(op);
  }
  if constexpr (sizeof...(Others) > 0) return reducer_among<Others...>(op, kind, size);
  refuse("allreduce cannot take values of type {}{}", kind, size);
}

Reducer reducer_for(const std::string& op, char kind, std::size_t size) {
  return reducer_among<float, double, long double, std::int8_t, std::int16_t, std::int32_t,
                       std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(
      op, kind, size);
}

// The bytes of a contiguous array. An nb::ndarray takes longer to make than a small allreduce does.
class HeldBytes {
 public:
  HeldBytes(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  HeldBytes(const HeldBytes&) = delete;
  HeldBytes& operator=(const HeldBytes&) = delete;
  ~HeldBytes() { PyBuffer_Release(&view_); }

  std::span<std::byte> get() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

// `values` and `result` may be one array.
void allreduce(Communicator& self, nb::handle values, nb::handle result, const Reducer& reducer,
               const std::optional<std::function<void()>>& prepare) {
  const HeldBytes input(values, PyBUF_SIMPLE);
  const HeldBytes output(result, PyBUF_WRITABLE);
  if (input.get().size() != output.get().size()) refuse("allreduce's arrays differ in size");
  const Communicator::Prepare fill = prepare.value_or(nullptr);
  const WithoutGil released;
  self.job().allreduce(input.get().data(), output.get(), reducer, fill);
}

// Allreduce for one job's arrays on one GPU.
class GpuAllreduce {
 public:
  explicit GpuAllreduce(int device) : allreduce_(gpu::make_job_allreduce({{device}}).release()) {}

  gpu::DeviceArray run(Communicator& job, const gpu::DeviceArray& values, const std::string& op,
                       char kind) {
    if (!values.contiguous()) refuse("allreduce takes only a contiguous GpuArray");
    const std::size_t size = gpu::bytes_of(values.type);
    const Reducer reducer = reducer_for(op, kind, size);
    const WithoutGil released;
    gpu::DeviceArray result = gpu::allocate_array(values.device, values.type, values.shape);
    gpu::copy_bytes(values.device, result.data, values.data, values.size() * size);
    allreduce_->run(job.job(), {&result.data, 1}, values.size(), reducer);
    return result;
  }

 private:
  // A forked child has none of NCCL's threads, and must not call CUDA.
  std::unique_ptr<gpu::JobAllreduce, DeleteUnlessForked> allreduce_;
};

nb::bytes broadcast(Communicator& self, const nb::bytes& data, std::size_t root) {
  const Bytes ours = from_python(data);
  const auto send = [&](Group& group) {
    Bytes copy = ours;  // A failed call is retried, so the input must stay intact.
    group.broadcast_bytes(copy, root);
    return copy;
  };
  return to_bytes(without_gil([&] { return self.job().call(Call::kBroadcast, send); }));
}

std::vector<nb::bytes> allgather(Communicator& self, const nb::bytes& data) {
  const Bytes ours = from_python(data);
  const auto gather = [&](Group& group) { return encode(group.allgather_values(ours)); };
  const auto all = without_gil(
      [&] { return decode<std::vector<Bytes>>(self.job().call(Call::kAllgather, gather)); });
  std::vector<nb::bytes> parts;
  parts.reserve(all.size());
  for (const Bytes& part : all) parts.push_back(to_bytes(part));
  return parts;
}

void checkpoint(Communicator& self, const nb::bytes& shared, const std::optional<nb::bytes>& own) {
  Pickled global;
  Pickled local;
  global.bytes = from_python(shared);
  if (own) local.bytes = from_python(*own);
  const WithoutGil released;
  self.checkpoint(&global, own ? &local : nullptr);
}

std::tuple<std::uint64_t, nb::bytes, nb::bytes> load_checkpoint(Communicator& self,
                                                                bool with_local) {
  Pickled global;
  Pickled local;
  const std::uint64_t version =
      without_gil([&] { return self.load_checkpoint(&global, with_local ? &local : nullptr); });
  return {version, to_bytes(global.bytes), to_bytes(local.bytes)};
}

using Wording = std::optional<std::tuple<int, std::string>>;

// The exception that Python will be given for `error`.
nb::object in_python(const std::exception& error) {
  if (const auto* const own = dynamic_cast<const nb::python_error*>(&error)) {
    return nb::borrow(own->value());
  }
  const Failure failure = describe(error, python_terms);
  const char* const type = failure.status == kExitWrongInput ? "InputError" : "Error";
  return nb::module_::import_("treering._core").attr(type)(printable(failure.message));
}

// `words(exception)` returns the job's exit status and message, or None if only this worker ends.
// `script` is the name of the program's file, or is empty.
Communicator* join(const Variables::Settings& settings, const nb::object& words,
                   const std::string& script) {
  std::optional<JobConfig> config;
  std::unique_ptr<Communicator> joined;
  {
    const WithoutGil released;
    config = find_job(Variables(settings), /*needs_task=*/false);
    if (config) config->can_shrink = true;  // or else it is refused at a call that cannot
    if (config && !script.empty()) config->command.push_back({"script", script});
    joined =
        config ? std::make_unique<Communicator>(*config) : std::make_unique<Communicator>(Alone{});
  }
  if (!config) return joined.release();
  joined->job().describe_with([words](const std::exception& error) -> std::optional<Failure> {
    const WithGil held;
    try {
      const auto wording = nb::cast<Wording>(words(in_python(error)));
      if (!wording) return std::nullopt;
      return Failure{std::get<int>(*wording), std::get<std::string>(*wording)};
    } catch (const nb::python_error&) {  // a second Ctrl-C must not keep the job from ending
      return describe(error);
    }
  });
  return joined.release();
}

// A worker that exits with a nonzero status must be restarted, and so must not finalize. Only an
// `on_exit` handler sees the status, and it runs after Python has shut down.
void finalize_after_clean_exit(int status, void* communicator) {
  Communicator& self = *static_cast<Communicator*>(communicator);
  if (status != 0 || self.job().has_left()) return;
  try {
    self.finalize();
    self.job().leave();  // which lets a tracker in this process finish
  } catch (const std::exception& error) {
    std::_Exit(self.fail(error));
  }
}

void finalize_at_exit(Communicator& self) {
  nb::find(self).release();  // it is never freed
  self.job().describe_with({});
  ::on_exit(finalize_after_clean_exit, &self);
}

}  // namespace

void bind_collective(nb::module_& module) {
  using Released = nb::call_guard<WithoutGil>;
  nb::class_<Reducer>(module, "Reducer").def_static("of", &reducer_for, "op"_a, "kind"_a, "size"_a);
  nb::class_<Communicator>(module, "Communicator", nb::is_weak_referenceable())
      .def("__init__", [](Communicator* self) { new (self) Communicator(Alone{}); })
      .def_static("join", &join, nb::rv_policy::take_ownership)
      .def_prop_ro("rank", &Communicator::rank)
      .def_prop_ro("size", &Communicator::size)
      .def_prop_ro("distributed", &Communicator::distributed)
      .def_prop_ro("may_shrink",
                   [](Communicator& self) { return self.job().session().may_shrink(); })
      .def_prop_ro("attempt", &Communicator::attempt)
      .def_prop_ro("version", &Communicator::version)
      .def("allreduce", &allreduce, "values"_a, "result"_a, "reducer"_a, "prepare"_a.none())
      .def("broadcast", &broadcast)
      .def("allgather", &allgather)
      .def("barrier", &Communicator::barrier, Released())
      .def("checkpoint", &checkpoint, "shared"_a, "own"_a.none())
      .def("load_checkpoint", &load_checkpoint)
      .def("print", &Communicator::print, Released())
      .def(
          "print_once",
          [](Communicator& self, const std::string& line, std::uint64_t round) {
            self.job().print_once(line, round);
          },
          Released())
      .def("check_outside_work", [](Communicator& self) { self.job().check_outside_work(); })
      .def("finalize", &Communicator::finalize, Released())
      .def("finalize_at_exit", &finalize_at_exit)
      .def(
          "end",
          [](Communicator& self, int status, const std::string& message) {
            return self.job().end({status, message});
          },
          Released())
      .def("leave", [](Communicator& self) { self.job().leave(); }, Released());
  nb::class_<GpuAllreduce>(module, "GpuAllreduce")
      .def(nb::init<int>(), "device"_a)
      .def("run", &GpuAllreduce::run, "job"_a, "values"_a, "op"_a, "kind"_a);
}

}  // namespace treering::python
