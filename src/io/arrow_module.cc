#include "io/arrow_module.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

// The folder of the program or the shared library that has this code.
fs::path own_folder() {
  Dl_info found{};
  void* map = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_folder), &found, &map, RTLD_DL_LINKMAP);
  const char* const name = static_cast<const link_map*>(map)->l_name;
  std::error_code ignored;
  return fs::canonical(*name == '\0' ? "/proc/self/exe" : name, ignored).parent_path();
}

// A library's name may be relative, and the program may change its directory later.
// NOLINTNEXTLINE(cert-err58-cpp,bugprone-throwing-static-initialization)
const fs::path kOwnFolder = own_folder();

}  // namespace

std::optional<std::string> find_private_library(const std::string& name) {
  for (const std::string& place : split(TREERING_ARROW_PLACES, ':')) {
    fs::path file = kOwnFolder / place / "treering-arrow" / name;
    if (std::error_code ignored; fs::exists(file, ignored)) return file;
  }
  return std::nullopt;
}

void* load_arrow_module(const std::string& name, std::string_view needed_for) {
  if (const std::optional<std::string> file = find_private_library(name + ".so")) {
    void* const module = ::dlopen(file->c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = module != nullptr ? ::dlsym(module, "treering_arrow_module") : nullptr;
    if (entry != nullptr) return reinterpret_cast<void* (*)()>(entry)();
    fail("{}, but Apache Arrow cannot be loaded: {}\n  next: install treering again", needed_for,
         ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
  }
  refuse(
      "{}, which needs Apache Arrow, and this treering was built without it\n  next: install "
      "treering with pip, or build it after `make arrow`",
      needed_for);
}

}  // namespace treering
