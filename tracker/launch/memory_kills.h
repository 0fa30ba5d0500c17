#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/system.h"

namespace treering {

// Tells a process that the kernel's OOM killer ended from one that got SIGKILL from elsewhere. The
// kernel only counts its kills, so each rise of a counter explains one death soon after it.
class MemoryKills {
 public:
  static constexpr double kLookSeconds = 0.25;

  MemoryKills();

  // Reads the counters. Call it every kLookSeconds, so that it knows how old each kill is.
  void look();

  // Call this once for each process that has died of SIGKILL. Returns true if it was for memory.
  bool explains_death();

 private:
  struct Counter {
    std::string path;
    double window = 0;  // for how many seconds a kill can explain a death
    std::uint64_t kills = 0;
    std::uint64_t unexplained = 0;
    Clock::time_point risen;
  };

  bool watch(const std::string& path, double window);

  std::vector<Counter> counters_;
};

}  // namespace treering
