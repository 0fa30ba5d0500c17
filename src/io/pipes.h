#pragma once

#include <string>

#include "io/file.h"

namespace treering {

// Whether a path can be read only once, or only by this process: "-", /dev/stdin, `<(...)`, a FIFO.
bool is_pipe(const std::string& path);

// Copies a pipe into an unlinked temporary file, since rows are read in parts and more than once.
Descriptor copy_pipe(const std::string& path);

}  // namespace treering
