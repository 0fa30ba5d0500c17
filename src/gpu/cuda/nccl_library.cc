#include "gpu/cuda/nccl_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <mutex>
#include <vector>

#include "base/process.h"
#include "base/system.h"
#include "base/text.h"
#include "gpu/backend.h"
#include "net/addresses.h"

namespace treering::gpu {
namespace {

constexpr const char* kName = "libnccl.so.2";

// The file that holds this code: Python's module, the C++ library or the program.
std::filesystem::path own_module() {
  Dl_info found{};
  const bool known = ::dladdr(reinterpret_cast<void*>(&own_module), &found) != 0;
  return known && found.dli_fname[0] == '/' ? std::filesystem::path(found.dli_fname) : own_path();
}

// Where pip puts it: beside our own package, or in the environment of this program, the active one,
// the user's own, or the system's. In a virtual environment, the program is the base interpreter.
std::vector<std::string> wheel_paths() {
  std::error_code ignored;
  std::vector<std::string> paths;
  std::vector<std::string> prefixes;
  for (const std::filesystem::path& ours : {own_module(), own_path()}) {
    const std::filesystem::path above = ours.parent_path().parent_path();
    // The module is in a folder among the packages, and so is a manylinux wheel's command.
    paths.push_back(above / "nvidia/nccl/lib" / kName);
    prefixes.push_back(above);
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment_variable(variable)) prefixes.push_back(*prefix);
  }
  if (const auto home = environment_variable("HOME")) prefixes.push_back(*home + "/.local");
  prefixes.insert(prefixes.end(), {"/usr/local", "/usr"});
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

NcclLibrary bind(void* library) {
  NcclLibrary nccl;
  nccl.problem = check_version(library, nccl.version);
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

// The calls inside a second NCCL would then be bound to the functions of the first.
bool process_exports_nccl() {
  return ::dlsym(::dlopen(nullptr, RTLD_LAZY), "ncclGetVersion") != nullptr;
}

std::vector<std::string> candidates() {
  if (const auto chosen = environment_variable("TREERING_NCCL_LIBRARY")) return {*chosen};
  std::vector<std::string> paths;
  if (!process_exports_nccl()) paths = wheel_paths();
  paths.insert(paths.begin(), kName);
  return paths;
}

// The first that is usable. Otherwise the problem is that of the first that could be opened.
NcclLibrary load() {
  // It overrides what we ask for.
  if (environment_variable("NCCL_COMM_BLOCKING").value_or("0") != "0") {
    return {.problem =
                "has NCCL_COMM_BLOCKING set, with which a lost worker would hang the others"};
  }
  pass_on_interface();
  std::string unusable;
  std::string missing;
  for (const std::string& path : candidates()) {
    void* const library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      if (missing.empty()) missing = printable(::dlerror());
      continue;
    }
    NcclLibrary nccl = bind(library);
    if (nccl.problem.empty()) return nccl;
    if (unusable.empty()) unusable = nccl.problem;
    ::dlclose(library);
  }
  const std::string advice = fmt::format(
      "install nvidia-nccl-cu{}, or give its path in TREERING_NCCL_LIBRARY", CUDART_VERSION / 1000);
  return {.problem = unusable.empty() ? fmt::format("cannot load NCCL ({}; {})", missing, advice)
                                      : fmt::format("{} ({})", unusable, advice)};
}

// Adds NCCL_ALGO=Ring to the environment. `setenv` may free the list of variables while another
// thread's `getenv` reads it. This switches to another list instead, and never frees one.
class RingSetting {
 public:
  // Returns false if the user has chosen.
  bool add_user() {
    const std::scoped_lock lock(mutex_);
    if (users_ == 0 && environment_variable("NCCL_ALGO")) return false;
    if (users_++ > 0) return true;
    original_ = ::environ;
    made_.clear();
    for (char** entry = original_; entry != nullptr && *entry != nullptr; ++entry)
      made_.push_back(*entry);
    made_.insert(made_.end(), {setting_.data(), nullptr});
    if (lists_.empty() || lists_.back() != made_) lists_.push_back(made_);
    std::atomic_ref(::environ).store(lists_.back().data());
    return true;
  }

  void remove_user() {
    const std::scoped_lock lock(mutex_);
    if (--users_ > 0) return;
    if (::environ == lists_.back().data() && lists_.back() == made_) {
      std::atomic_ref(::environ).store(original_);
    } else {
      ::unsetenv("NCCL_ALGO");  // the program has changed its environment meanwhile
    }
  }

 private:
  std::mutex mutex_;
  int users_ = 0;
  std::string setting_ = "NCCL_ALGO=Ring";
  char** original_ = nullptr;
  std::vector<char*> made_;  // the last list, as it was made
  std::deque<std::vector<char*>> lists_;
};

RingSetting& ring_setting() {
  static auto* const setting = new RingSetting;  // the environment outlives static objects
  return *setting;
}

}  // namespace

RingOnly::RingOnly() : is_ours_(ring_setting().add_user()) {}

RingOnly::~RingOnly() {
  if (is_ours_) ring_setting().remove_user();
}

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
