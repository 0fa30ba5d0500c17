#pragma once

// Decides which workers can use shared memory, and moves their links to it.

#include <cstdint>
#include <string>

#include "net/mesh.h"

namespace treering {

// Reads TREERING_TRANSPORT, and refuses an unknown value.
LinkWish own_link_wish();

// Returns an id that is equal for processes under one kernel and in one network namespace, whatever
// their host name. Only such processes can share memory.
std::uint64_t own_machine();

// Collective, on a new mesh. Moves the links between workers of one machine from TCP to shared
// memory, unless some worker asks for TCP. Returns the reason if a link had to stay on TCP. If
// shared memory was asked for, that reason is an error instead.
std::string share_memory(Mesh& mesh);

}  // namespace treering
