#pragma once

#include <string>

#include "io/file.h"

namespace treering {

// Whether it can be read only once, or only by this process: "-", /dev/stdin, `<(...)`, a FIFO.
bool is_pipe(const std::string& path);

// Rows are read in parts and more than once, so a pipe goes into a temporary file with no name.
Descriptor copy_pipe(const std::string& path);

}  // namespace treering
