#pragma once

#include "treering/error.h"

namespace treering {

// Ends a thread's work because another thread was interrupted. A parallel loop passes it on only if
// no task has thrown anything else, so that its caller sees the interrupt itself.
class Cancelled : public Error {
 public:
  using Error::Error;
};

}  // namespace treering
