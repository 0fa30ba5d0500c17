#include "gpu/cuda/nccl_library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/process.h"
#include "base/system.h"
#include "base/text.h"
#include "gpu/backend.h"
#include "net/addresses.h"

namespace treering::gpu {
namespace {

constexpr const char* kName = "libnccl.so.2";

// Where pip puts it: in the environment of this program, the active one, the user's own, or the
// system's.
std::vector<std::string> wheel_paths() {
  std::error_code ignored;
  const std::filesystem::path above = own_path().parent_path().parent_path();
  std::vector<std::string> prefixes = {above};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment_variable(variable)) prefixes.push_back(*prefix);
  }
  if (const auto home = environment_variable("HOME")) prefixes.push_back(*home + "/.local");
  prefixes.insert(prefixes.end(), {"/usr/local", "/usr"});
  // A manylinux wheel has the command in a folder among the packages.
  std::vector<std::string> paths = {above / "nvidia/nccl/lib" / kName};
  for (const std::string& prefix : prefixes) {
    for (const auto& python : std::filesystem::directory_iterator(prefix + "/lib", ignored)) {
      if (!python.path().filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        paths.push_back(python.path() / packages / "nvidia/nccl/lib" / kName);
      }
    }
  }
  return paths;
}

void* open_library(std::string& problem) {
  const auto chosen = environment_variable("TREERING_NCCL_LIBRARY");
  const auto open = [](const std::string& path) {
    return ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  };
  if (void* library = open(chosen.value_or(kName))) return library;
  const std::string why = printable(::dlerror());
  for (const std::string& path : chosen ? std::vector<std::string>{} : wheel_paths()) {
    if (void* library = open(path)) return library;
  }
  problem = fmt::format(
      "cannot load NCCL ({}; install nvidia-nccl-cu{}, or give its path in TREERING_NCCL_LIBRARY)",
      why, CUDART_VERSION / 1000);
  return nullptr;
}

std::string check_version(void* library, int& version) {
  const auto get = reinterpret_cast<int (*)(int*)>(::dlsym(library, "ncclGetVersion"));
  if (get == nullptr || get(&version) != 0) return "has an NCCL without a version";
  if (version >= NcclLibrary::kOldestVersion) return "";
  const int major = version < 10'000 ? 1000 : 10'000;  // 2.9 added a digit
  return fmt::format("has NCCL {}.{}, and 2.{} is needed", version / major, version % major / 100,
                     NcclLibrary::kOldestVersion / 100 % 100);
}

// NCCL makes connections of its own. Its "=" asks for these very names, not for prefixes.
void pass_on_interface() {
  if (environment_variable("NCCL_SOCKET_IFNAME")) return;
  const std::vector<std::string> names = named_interfaces();
  if (!names.empty()) ::setenv("NCCL_SOCKET_IFNAME", ("=" + join_hosts(names)).c_str(), 1);
}

NcclLibrary load() {
  NcclLibrary nccl;
  // It overrides what we ask for.
  if (environment_variable("NCCL_COMM_BLOCKING").value_or("0") != "0") {
    nccl.problem = "has NCCL_COMM_BLOCKING set, with which a lost worker would hang the others";
    return nccl;
  }
  pass_on_interface();
  void* const library = open_library(nccl.problem);
  if (library != nullptr) nccl.problem = check_version(library, nccl.version);
  if (!nccl.problem.empty()) return nccl;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
    if (function == nullptr) nccl.problem = fmt::format("has an NCCL without {}", name);
  };
  find(nccl.get_unique_id, "ncclGetUniqueId");
  find(nccl.init_rank, "ncclCommInitRankConfig");
  find(nccl.get_async_error, "ncclCommGetAsyncError");
  find(nccl.abort, "ncclCommAbort");
  find(nccl.group_start, "ncclGroupStart");
  find(nccl.group_end, "ncclGroupEnd");
  find(nccl.allreduce, "ncclAllReduce");
  find(nccl.get_error_string, "ncclGetErrorString");
  find(nccl.get_last_error, "ncclGetLastError");
  return nccl;
}

}  // namespace

const NcclLibrary& NcclLibrary::get() {
  static const NcclLibrary library = load();
  return library;
}

std::string NcclLibrary::describe(Result result) const {
  const char* const last = get_last_error(nullptr);
  std::string detail = last == nullptr ? "" : last;
  std::ranges::replace(detail, '\n', ' ');
  if (trim(detail).empty()) return get_error_string(result);
  return fmt::format("{} ({})", printable(trim(detail)), get_error_string(result));
}

std::string load_nccl() { return NcclLibrary::get().problem; }

std::string describe_nccl() {
  const NcclLibrary& nccl = NcclLibrary::get();
  if (!nccl.problem.empty()) return "not usable: this process " + nccl.problem;
  return fmt::format("{}.{}.{}", nccl.version / 10'000, nccl.version / 100 % 100,
                     nccl.version % 100);
}

}  // namespace treering::gpu
