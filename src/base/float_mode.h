#pragma once

#include <cfenv>

namespace treering {

// While it lives, this thread rounds to nearest and keeps subnormals. Another library in the
// process may have changed either, and that would change the model.
class StandardFloatMode {
 public:
  StandardFloatMode() {
    ::fegetmode(&before_);
    ::fesetmode(FE_DFL_MODE);
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;
  ~StandardFloatMode() { ::fesetmode(&before_); }

 private:
  femode_t before_{};
};

}  // namespace treering
