#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/system.h"
#include "base/text.h"
#include "bindings.h"

namespace treering::python {
namespace {

constexpr double kExitSeconds = 1;

std::atomic<int> calls_under_way = 0;
std::atomic<bool> exiting = false;

// Lets one thread stop the native work of another.
class CancelToken {
 public:
  void bind_to_this_thread() const { of_this_thread = cancelled_; }
  void cancel() const { *cancelled_ = true; }

  static void check() {
    if (of_this_thread && *of_this_thread) fail("the work was stopped");
  }

 private:
  using Flag = std::shared_ptr<std::atomic<bool>>;
  static inline thread_local Flag of_this_thread;
  Flag cancelled_ = std::make_shared<std::atomic<bool>>(false);
};

// Python handles signals on its main thread only, so the others need not queue for the GIL.
void check_for_a_stop() {
  CancelToken::check();
  const bool is_main = ::gettid() == ::getpid();
  if (!is_main && !exiting) return;
  const WithGil held;
  if (!is_main) PyErr_SetNone(PyExc_SystemExit);
  if (!is_main || PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Once Python has begun to shut down, it ends a daemon thread by unwinding it. With our frames on
// its stack, that aborts the process. So their native calls are interrupted first.
void stop_daemon_threads() {
  exiting = true;
  const nb::gil_scoped_release released;
  const Clock::time_point start = Clock::now();
  while (calls_under_way > 0 && seconds_between(start) < kExitSeconds) {
    std::this_thread::sleep_for(Seconds(kInterruptSeconds / 10));
  }
}

// Words an error's options in Python's terms. It also escapes a file's name that is not in UTF-8,
// since Python takes no other encoding.
void mend_message(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const OptionError& error) {
    const std::string message = python_terms(error.message());
    throw InputError(is_utf8(message) ? message : printable(message));
  } catch (const Error& error) {
    if (is_utf8(error.what())) throw;
    if (dynamic_cast<const WorkerError*>(&error) != nullptr)
      throw WorkerError(printable(error.what()));
    Failure{describe(error).status, printable(error.what())}.raise();
  }
}

}  // namespace

std::shared_ptr<PyObject> keep_alive(nb::object object) {
  return {object.release().ptr(), [](PyObject* kept) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(kept);
          }};
}

struct WithoutGil::State {
  gpu::DeviceGuard device;
  InterruptScope interrupts{check_for_a_stop};
  PyThreadState* thread = PyEval_SaveThread();
};

WithoutGil::WithoutGil() : state_(std::make_unique<State>()) { ++calls_under_way; }

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_->thread);
  } catch (...) {
    while (true) ::pause();  // Python has shut down, so this daemon thread must not return.
  }
  --calls_under_way;
}

}  // namespace treering::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace treering::python;
  // A daemon thread or a traceback may still hold objects at exit, which is harmless.
  nb::set_leak_warnings(false);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_daemon_threads));
  // A ValueError, as XGBoost's error is.
  const nb::exception<treering::Error> error(module, "Error", PyExc_ValueError);
  const nb::exception<treering::InputError> input_error(module, "InputError", error);
  const nb::exception<treering::WorkerError> worker_error(module, "WorkerError", error);
  nb::register_exception_translator(mend_message);  // the last one is asked first
  module.def("version",
             [] { return nb::str(treering::version().data(), treering::version().size()); });
  module.attr("MAX_BINS") = treering::kMaxBins;
  module.attr("MAX_CLASSES") = treering::kMaxClasses;
  nb::class_<CancelToken>(module, "CancelToken")
      .def(nb::init<>())
      .def("bind_to_this_thread", &CancelToken::bind_to_this_thread)
      .def("cancel", &CancelToken::cancel);
  bind_collective(module);
  bind_tracker(module);
  bind_gpu_array(module);
  bind_categories(module);
  bind_table(module);
  bind_large_numbers(module);
  bind_frames(module);
  bind_files(module);
  bind_parameters(module);
  bind_model(module);
  bind_learner(module);
  bind_outputs(module);
  bind_training(module);
}
