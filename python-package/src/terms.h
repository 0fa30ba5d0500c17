#pragma once

#include <string>

#include "base/phrase.h"

namespace treering::python {

// Words a message's options as Python takes them: ?quote=none after a path, or split=False.
std::string python_terms(const Phrase& phrase);

}  // namespace treering::python
