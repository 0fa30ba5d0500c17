#pragma once

#include <ucontext.h>

#include <functional>
#include <memory>

namespace treering::simulation {

// A stack of its own on the caller's thread, so that blocking code runs only when it is told to.
class Fiber {
 public:
  // `body` must not throw, and must have returned before the fiber is destroyed.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Runs the body until it calls `suspend` or returns.
  void resume();
  void suspend();
  bool has_returned() const { return has_returned_; }

 private:
  // The layout of __cxa_eh_globals. The runtime keeps it by thread, but a fiber may be suspended
  // inside a catch block.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static void enter();
  void swap_exceptions();

  std::function<void()> body_;
  std::unique_ptr<std::byte[]> stack_;  // NOLINT(*-avoid-c-arrays): it stays uninitialised
  ucontext_t inside_{};
  ucontext_t outside_{};
  const void* outer_stack_ = nullptr;  // for AddressSanitizer
  std::size_t outer_stack_bytes_ = 0;
  Exceptions exceptions_;
  bool has_returned_ = false;
};

}  // namespace treering::simulation
