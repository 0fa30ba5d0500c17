#pragma once

#include <string>

#include "formats/sniff/layout.h"

namespace treering {

// Guesses all but the decimal mark, which needs more rows. `head` must have lines.
Dialect guess_dialect(const std::string& path, const Head& head, const HeaderHints& hints);

}  // namespace treering
