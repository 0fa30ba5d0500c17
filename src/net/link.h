#pragma once

#include <optional>

#include "io/file.h"
#include "net/shared_pipe.h"

namespace treering {

// To one peer. With a pipe, the socket is a local one, and carries no data: a byte on it wakes the
// other end, and it closes when the other process dies.
struct PeerLink {
  Descriptor socket;
  std::optional<SharedPipe> pipe;
};

}  // namespace treering
