#pragma once

// Growth that always splits the leaf with the greatest gain, as grow_policy=lossguide asks.
//
// Done plainly, that is one batch for each split, since a split's children may be the next best
// leaves. So while the best leaf's children are searched, the leaves that are likely to follow are
// split speculatively, and their children join the batch. Splits are then committed in the exact
// order of plain growth, which also gives the nodes their final numbers. The tree is therefore the
// same bytes however far the speculation went.
//
// With colsample_bynode a node's columns are drawn by its final number, which is not known until
// its parent is committed. Speculation then guesses the children's numbers, and they are searched
// again if the guess was wrong. That is so whenever one of the new children is the next best leaf,
// so such a tree takes far more batches than it has levels.

#include <cstddef>

#include "learn/tree/growing_tree.h"

namespace treering {

// How far to speculate.
struct Speculation {
  // A leaf is split if, by the gains known so far, its turn comes within this share of the splits
  // that max_leaves still allows. A leaf beyond a share of 1 can never be committed.
  double reach = 0;
  std::size_t most_splits = 1;  // for one batch, counting the best leaf
};

// From values that are the same on all ranks, since they must cut the same batches.
Speculation choose_speculation(const HistogramLimits& limits, const Params& params,
                               const BinLayout& layout, std::size_t workers);

// Collective. Returns the tree of the committed splits. `growing` then adds the same values to the
// margins, though it may have more nodes.
Tree grow_lossguide(GrowingTree& growing, const Speculation& speculation);

}  // namespace treering
