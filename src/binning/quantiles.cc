#include "binning/quantiles.h"

namespace treering {

void refine_buckets(Group& group, Refinement& refinement) {
  const Reducer joining =
      make_reducer<Bucket>([](const Bucket& a, const Bucket& b) { return join(a, b); });
  // Each step but the first takes three bits off a bucket's range, so there are at most twelve.
  while (refinement.propose()) {
    // A worker that is alone leaves the parts on its device.
    if (group.size() > 1) group.allreduce(std::as_writable_bytes(refinement.parts()), joining);
    refinement.adopt();
  }
}

}  // namespace treering
