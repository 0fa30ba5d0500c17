#pragma once

// What the files of the native module share. The module's classes are private to the package.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "base/phrase.h"
#include "gpu/device_guard.h"
#include "model/model.h"

namespace treering::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_collective(nb::module_& module);
void bind_tracker(nb::module_& module);
void bind_gpu_array(nb::module_& module);
void bind_categories(nb::module_& module);
void bind_table(nb::module_& module);
void bind_large_numbers(nb::module_& module);
void bind_frames(nb::module_& module);
void bind_files(nb::module_& module);
void bind_parameters(nb::module_& module);
void bind_model(nb::module_& module);
void bind_learner(nb::module_& module);
void bind_outputs(nb::module_& module);
void bind_training(nb::module_& module);

// Words a message's options as Python takes them: ?quote=none after a path, or split=False.
std::string python_terms(const Phrase& phrase);

// File names and categories are `bytes` in Python, since they need not be UTF-8.
inline std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const auto& content) { return nb::bytes(content.data(), content.size()); }

// A NumPy array that owns the values.
template <class Array, class Vector>
Array owning_array(Vector values, std::initializer_list<std::size_t> shape) {
  auto held = std::make_unique<Vector>(std::move(values));
  held->reserve(1);  // NumPy takes no null pointer
  const nb::capsule owner(held.get(),
                          [](void* vector) noexcept { delete static_cast<Vector*>(vector); });
  return Array(held.release()->data(), shape, owner);
}

// Releases the GIL for its lifetime, during which Ctrl-C makes `check_interrupt` throw. The
// destructor makes the caller's GPU current again.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

auto without_gil(const auto& work) {
  const WithoutGil released;
  return work();
}

// Takes the GIL for a call back into Python, and makes the caller's GPU current meanwhile.
class WithGil {
  gpu::CallersDevice device_;
  nb::gil_scoped_acquire gil_;
};

// Shares a Python object with native code, where any thread may be its last owner.
std::shared_ptr<PyObject> keep_alive(nb::object object);

// A deleter that does nothing in a forked child.
struct DeleteUnlessForked {
  bool forked() const { return process != ::getpid(); }
  void operator()(auto* object) const {
    if (!forked()) delete object;
  }

  pid_t process = ::getpid();
};

// A model that does not change, which Python knows as `Model`. A Learner holds the mutable one.
struct ModelSnapshot {
  std::shared_ptr<const Model> model;
};

}  // namespace treering::python
