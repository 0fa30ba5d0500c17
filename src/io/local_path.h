#pragma once

#include <string>

namespace treering {

// The local file or folder that a user's path names: the path itself, or that of a file:// URL.
// Any other URL is refused, also after a library for paths has turned s3://bucket into s3:/bucket.
std::string local_path(const std::string& given);

// As `local_path`, but the URL of an object is returned as it is. Every path from a user passes
// through one of the two.
std::string path_or_url(const std::string& given);

// Turns each %XX into its byte, as in a URL.
std::string percent_decoded(std::string text);

}  // namespace treering
