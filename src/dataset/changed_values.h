#pragma once

#include "base/error.h"

namespace treering {

// Python's `fit` and `inplace_predict` read the caller's arrays, which another thread may change.
// So a pass never trusts the counts of an earlier one, and calls this if they turn out to be wrong.
[[noreturn]] inline void refuse_changed_values() {
  refuse(
      "the data changed while it was being read\n  next: have other threads leave it unchanged "
      "during the call, or pass a copy");
}

}  // namespace treering
