#include "base/cpu_share.h"

#include <algorithm>

#include "base/system.h"

namespace treering {

CpuShare measure_cpu_share(double seconds) {
  constexpr double kShortestPause = 2e-4;
  const Clock::time_point start = Clock::now();
  double elapsed = 0;
  double paused = 0;
  double longest = 0;
  do {
    const double gap = seconds_between(start) - elapsed;
    elapsed += gap;
    if (gap >= kShortestPause) paused += gap;
    longest = std::max(longest, gap);
  } while (elapsed < seconds);
  return {elapsed > 0 ? 1 - paused / elapsed : 1, longest};
}

}  // namespace treering
