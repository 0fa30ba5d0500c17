#pragma once

#include <string>
#include <vector>

namespace treering {

// Finds the files of one controller, such as "cpu" or "memory", under cgroups v1 and v2.
class Cgroups {
 public:
  explicit Cgroups(std::string controller);

  // Returns the folders of this process's cgroup and of those above it, from the top down for each
  // mount. A folder may be listed twice, or lack the controller's files.
  std::vector<std::string> own_folders() const;

 private:
  struct Mount {
    bool unified = false;  // v2
    std::string cgroup;    // the cgroup that is mounted at `folder`
    std::string folder;
  };

  bool is_listed_in(const std::string& controllers) const;
  std::string own_cgroup(bool unified) const;

  std::string controller_;
  std::vector<Mount> mounts_;
};

}  // namespace treering
