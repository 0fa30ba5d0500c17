#include "gpu/transport.h"

#include <algorithm>
#include <numeric>

#include "base/system.h"
#include "collective/agree.h"
#include "gpu/backend.h"
#include "net/share_memory.h"

namespace treering::gpu {
namespace {

struct Offer {
  std::size_t gpus = 0;
  std::string wish;

  auto fields() { return std::tie(gpus, wish); }
};

}  // namespace

Transport agree_on_transport(Group& group, std::size_t gpus, const std::string& obstacle) {
  const std::string wish = environment_variable("TREERING_TRANSPORT").value_or("auto");
  const std::vector<Offer> offers = group.allgather_values(Offer{gpus, wish});
  const auto someone_wishes = [&](std::string_view name) {
    return std::ranges::count(offers, name, &Offer::wish) > 0;
  };
  Transport transport{.forced = someone_wishes("nccl"), .links = group.transport()};
  for (const Offer& offer : offers) transport.gpus.push_back(offer.gpus);
  const std::size_t total = std::reduce(transport.gpus.begin(), transport.gpus.end());
  const bool expected =
      !someone_wishes("tcp") && !someone_wishes("shm") && total > (group.size() == 1 ? 1U : 0U);

  // The library is large, so it is loaded only if it could be used.
  std::string problem;
  if (gpus == 0) {
    problem = group.name(group.rank()) + " trains on the CPU";
  } else if (!obstacle.empty()) {
    problem = obstacle;
  } else if (expected && std::ranges::count(transport.gpus, 0U) == 0) {
    const std::string why = load_nccl();
    if (!why.empty()) problem = fmt::format("{} {}", group.name(group.rank()), why);
  }
  check_together(group, [&] {
    if (own_link_wish() != LinkWish::kAuto && transport.forced)
      refuse("TREERING_TRANSPORT is {} for some workers and nccl for others; give all the same",
             wish);
    if (!transport.forced || problem.empty()) return;
    refuse("TREERING_TRANSPORT is nccl, but {}\n  next: mend that, or set it to auto", problem);
  });
  if (!expected) return transport;

  for (const std::string& theirs : group.allgather_values(problem)) {
    if (transport.why_not_nccl.empty()) transport.why_not_nccl = theirs;
  }
  transport.nccl = transport.why_not_nccl.empty();
  return transport;
}

}  // namespace treering::gpu
