#pragma once

// Best-first growth (grow_policy=lossguide), which always splits the leaf with the greatest gain.
//
// A naive implementation needs one batch for each split, since the new children may be the next
// best leaves. So while the best leaf's children are searched, the leaves that are likely to follow
// are split speculatively, and their children join the batch. Splits are then committed in exact
// best-first order, which also gives the nodes their final numbers. The tree therefore has the same
// bytes however far the speculation went.
//
// With colsample_bynode, a node's columns are sampled by its final number, which is unknown until
// its parent is committed. Speculation then guesses the children's numbers, and searches them again
// after a wrong guess. A guess is wrong whenever one of the new children is the next best leaf, so
// such a tree takes far more batches than it has levels.

#include <cstddef>

#include "learn/tree/growing_tree.h"

namespace treering {

// Collective. Returns the tree of the committed splits. `growing` may have more nodes than that,
// but adds the same values to the margins. All ranks must form the same batches, so all must give
// the same arguments.
Tree grow_lossguide(GrowingTree& growing, const TreeRequest& request, std::size_t workers);

}  // namespace treering
