#pragma once

// Apache Arrow is large, and most jobs do not need it. So the code that calls it (src/arrow) is
// built into modules that are loaded on first use. Each exports one function,
// `treering_arrow_module`, which returns its implementation of an interface in this folder. A
// module links nothing of ours, and reports a failure by throwing a standard exception.

#include <optional>
#include <string>
#include <string_view>

namespace treering {

// The path of a file in the modules' folder, if it is installed.
std::optional<std::string> find_private_library(const std::string& name);

// Returns the result of the module's function. If the module is not installed, it refuses with a
// message that starts with `needed_for`, such as "a.parquet is Parquet".
void* load_arrow_module(const std::string& name, std::string_view needed_for);

}  // namespace treering
