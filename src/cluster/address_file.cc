#include "cluster/address_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>

#include "io/file.h"
#include "net/token.h"

namespace treering {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kStaleAfter{30};

void remove_stale_files(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    std::error_code gone;
    const auto written = at->last_write_time(gone);
    if (!gone && fs::file_time_type::clock::now() - written > kStaleAfter) fs::remove(*at, gone);
  }
}

}  // namespace

AddressFile::AddressFile(const std::string& job) {
  const auto folder = configuration_folder();
  if (!folder) {
    refuse(
        "there is no HOME in which the tasks could find each other\n  next: set DMLC_TRACKER_URI "
        "to task 0's host, DMLC_TRACKER_PORT to a free port, and TREERING_TOKEN to a secret");
  }
  path_ = fs::path(*folder) / "jobs" / job;
}

void AddressFile::write(const Address& address) const {
  const fs::path folder = fs::path(path_).parent_path();
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  ::mkdir(folder.c_str(), S_IRWXU);
  remove_stale_files(folder);
  try {
    write_file(path_, fmt::format("{} {}\n", address.host, address.port));
  } catch (const Error& error) {
    refuse(
        "{}\n  next: set XDG_CONFIG_HOME to a folder that all tasks share, or DMLC_TRACKER_URI and "
        "DMLC_TRACKER_PORT to task 0's host and a free port",
        error.what());
  }
  ::chmod(path_.c_str(), S_IRUSR | S_IWUSR);
}

std::optional<Address> AddressFile::read() const {
  // NFS remembers for up to a minute that a file was missing, unless its folder is opened anew.
  std::error_code ignored;
  const fs::directory_iterator refresh(fs::path(path_).parent_path(), ignored);
  Address address;
  if (std::ifstream(path_) >> address.host >> address.port) return address;
  return std::nullopt;
}

void AddressFile::remove() const { ::unlink(path_.c_str()); }

}  // namespace treering
