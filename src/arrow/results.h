#pragma once

// Turns Arrow's statuses into exceptions.

#include <arrow/result.h>

#include <new>
#include <stdexcept>
#include <utility>

namespace treering {

inline void check(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T value_of(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace treering
