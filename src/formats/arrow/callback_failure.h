#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <utility>

namespace treering {

// Keeps what a callback of ours has thrown, since Arrow passes it on as mere text.
class CallbackFailure : public std::enable_shared_from_this<CallbackFailure> {
 public:
  template <class Callback>
  auto watching(Callback callback) {
    return [self = shared_from_this(), callback = std::move(callback)](auto... arguments) {
      try {
        callback(arguments...);
      } catch (...) {
        const std::scoped_lock lock(self->mutex_);
        self->error_ = std::current_exception();
        throw;
      }
    };
  }

  // Throws it, if there is one that has not been thrown yet.
  void rethrow() {
    const std::scoped_lock lock(mutex_);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  std::mutex mutex_;
  std::exception_ptr error_;
};

}  // namespace treering
