#include "binning/quantiles.h"

namespace treering {

void refine_buckets(Group& group, Refinement& refinement) {
  const Reducer joining =
      make_reducer<Bucket>([](const Bucket& a, const Bucket& b) { return join(a, b); });
  // Each step after the first divides a bucket's 32-bit range by 8, so there are at most twelve.
  while (refinement.propose()) {
    // A single worker has nothing to merge, so the parts stay on its device.
    if (group.size() > 1) group.allreduce(std::as_writable_bytes(refinement.parts()), joining);
    refinement.adopt();
  }
}

}  // namespace treering
