#include "fiber.h"

#include <cxxabi.h>

#include <utility>

// These are null unless the program has AddressSanitizer, which must be told of each change of
// stack.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace treering::simulation {
namespace {

constexpr std::size_t kStackBytes = 1U << 20;

Fiber* entering = nullptr;  // NOLINT(*-non-const-global-variables): makecontext passes no pointers

void begin_switch(void** saved, const void* stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void end_switch(void* saved, const void** stack, std::size_t* bytes) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, stack, bytes);
}

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)), stack_(new std::byte[kStackBytes]) {
  ::getcontext(&inside_);
  inside_.uc_stack = {.ss_sp = stack_.get(), .ss_size = kStackBytes};
  inside_.uc_link = &outside_;
  ::makecontext(&inside_, enter, 0);
}

void Fiber::enter() {
  Fiber& self = *entering;
  end_switch(nullptr, &self.outer_stack_, &self.outer_stack_bytes_);
  self.body_();
  self.has_returned_ = true;
  begin_switch(nullptr, self.outer_stack_, self.outer_stack_bytes_);
}

void Fiber::resume() {
  entering = this;
  swap_exceptions();
  void* saved = nullptr;
  begin_switch(&saved, stack_.get(), kStackBytes);
  ::swapcontext(&outside_, &inside_);
  end_switch(saved, nullptr, nullptr);
  swap_exceptions();
}

void Fiber::suspend() {
  void* saved = nullptr;
  begin_switch(&saved, outer_stack_, outer_stack_bytes_);
  ::swapcontext(&inside_, &outside_);
  end_switch(saved, &outer_stack_, &outer_stack_bytes_);
}

void Fiber::swap_exceptions() {
  std::swap(*reinterpret_cast<Exceptions*>(abi::__cxa_get_globals()), exceptions_);
}

}  // namespace treering::simulation
