#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/file.h"

namespace treering {

// A lock that any number of processes may hold, as long as they name the same `owner`. It lasts as
// long as the descriptor, and leaves nothing in the folder. Returns nothing if another owner holds
// it for `seconds`. A file system without locks lets everybody have it, and one that hosts share
// may know only of this host's.
std::optional<Descriptor> lock_folder(const std::string& path, std::uint64_t owner, double seconds);

}  // namespace treering
