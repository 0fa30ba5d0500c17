#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace treering {

// For finished work that could not be saved as `path` because of `cause`. Leaves its bytes in
// `folder`, if one is given, or else in the first of the temporary folders and the home folder that
// takes them. Then throws `cause` again, with the place of `what` ("the model") in its message.
[[noreturn]] void rescue(std::string_view what, std::string_view bytes, const std::string& path,
                         const std::exception& cause, const std::string& folder = "");

}  // namespace treering
