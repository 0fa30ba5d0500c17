#pragma once

#include <cfenv>

namespace treering {

// Round to nearest and keep subnormals, on this thread, while it lives. Another library in the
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
