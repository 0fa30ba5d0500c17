#pragma once

// The two facts that decide whether workers use shared memory: the setting, and the machine.

#include <cstdint>

namespace treering {

enum class LinkWish : std::uint8_t { kAuto, kTcp, kSharedMemory };

// Reads TREERING_TRANSPORT, and refuses an unknown value.
LinkWish own_link_wish();

// Returns an id that is equal for processes under one kernel and in one network namespace, whatever
// their host name. Only such processes can share memory.
std::uint64_t own_machine();

}  // namespace treering
