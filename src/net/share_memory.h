#pragma once

#include <string>

#include "net/mesh.h"

namespace treering {

// Collective, on a new mesh. Moves the links between workers of one machine from TCP to shared
// memory, unless some worker asks for TCP. Returns the reason if a link had to stay on TCP. If
// shared memory was asked for, that reason is an error instead.
std::string share_memory(Mesh& mesh);

}  // namespace treering
