#pragma once

#include <optional>

#include "io/file.h"
#include "net/shared_pipe.h"

namespace treering {

// A link to one peer. If it has a shared-memory pipe, the socket is a Unix socket that carries no
// data: a byte on it wakes the other end, and it closes when the other process dies.
struct PeerLink {
  Descriptor socket;
  std::optional<SharedPipe> pipe;
};

}  // namespace treering
