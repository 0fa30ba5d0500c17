#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace treering {

// Saves finished work elsewhere, after `cause` has kept it from being saved as `path`. It tries
// `folder` if one is given, and then the temporary folders and the home folder. It then throws
// `cause` again, with a message that says where `what` ("the model") is.
[[noreturn]] void rescue(std::string_view what, std::string_view bytes, const std::string& path,
                         const std::exception& cause, const std::string& folder = "");

}  // namespace treering
