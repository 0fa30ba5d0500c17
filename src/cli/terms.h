#pragma once

#include <string>

#include "base/phrase.h"

namespace treering {

// Words a message's options as the command's flags: --ignore, --quote none, --no-header.
std::string command_terms(const Phrase& phrase);

}  // namespace treering
