#include "io/local_path.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/text.h"
#include "io/object_url.h"

namespace treering {
namespace {

// These schemes always mean a URL, even if a tool has made a local folder of that name by mistake.
constexpr std::array<std::string_view, 18> kCommonSchemes = {
    "abfs", "abfss", "adl",  "az",    "dbfs", "file", "ftp", "gcs",  "gs",
    "hdfs", "hf",    "http", "https", "oss",  "s3",   "s3a", "wasb", "wasbs"};

// The colon is for chains such as simplecache::s3.
bool is_scheme(std::string_view word) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("+-._:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
         std::ranges::all_of(word, fits);
}

bool is_common(const std::string& scheme) {
  return std::ranges::count(kCommonSchemes, lower_case(scheme)) > 0;
}

// Normalising a URL as a path drops one slash, and making it absolute puts a folder in front.
std::optional<std::string> scheme_of(const std::string& path) {
  for (std::size_t colon = path.find(":/"); colon != std::string::npos;
       colon = path.find(":/", colon + 1)) {
    const std::size_t start = path.rfind('/', colon) + 1;
    std::string word = path.substr(start, colon - start);
    if (!is_scheme(word)) continue;
    const bool plain = start == 0 && path.compare(colon, 3, "://") == 0;
    std::error_code ignored;
    const bool exists = std::filesystem::is_directory(path.substr(0, colon + 1), ignored);
    if (plain || (start == 0 ? is_common(word) || !exists : is_common(word) && !exists))
      return word;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_url(const std::string& given, const std::string& scheme) {
  check_no_secret(given.substr(given.find(scheme + ":/")));
  if (ObjectUrl::parse(given)) {
    refuse("{} is in an object store, but this must be a local path\n  next: give one", given);
  }
  if (ObjectUrl::parse(scheme + "://bucket")) {
    refuse(
        "{} is a URL that was handled as a path, and has lost a slash\n  next: give it as a string "
        "that starts with {}://",
        given, scheme);
  }
  refuse(
      "{} is a URL, and treering cannot read or write {}://\n  next: give a local path, or a URL "
      "that starts with s3://, gs:// or abfs://",
      given, scheme);
}

}  // namespace

std::string percent_decoded(std::string text) {
  for (std::size_t at = 0; at + 2 < text.size(); ++at) {
    unsigned char code = 0;
    const char* const end = text.data() + at + 3;
    if (text[at] == '%' && std::from_chars(&text[at + 1], end, code, 16).ptr == end && code != 0)
      text.replace(at, 3, 1, static_cast<char>(code));
  }
  return text;
}

std::string local_path(const std::string& given) {
  const std::optional<std::string> scheme = scheme_of(given);
  if (!scheme) return given;
  if (lower_case(*scheme) != "file") refuse_url(given, *scheme);
  const std::string url = lower_case(given);
  if (url.starts_with("file://localhost/")) return percent_decoded(given.substr(16));
  if (url.starts_with("file:///")) return percent_decoded(given.substr(7));
  if (url.starts_with("file:/") && !url.starts_with("file://"))
    return percent_decoded(given.substr(5));
  refuse("{} is not the URL of a file here\n  next: write file:///folder/name, or the path alone",
         given);
}

std::string path_or_url(const std::string& given) {
  return ObjectUrl::parse(given) ? given : local_path(given);
}

}  // namespace treering
