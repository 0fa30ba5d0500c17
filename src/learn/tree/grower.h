#pragma once

#include "collective/group.h"
#include "learn/device.h"
#include "learn/tree/growing_tree.h"

namespace treering {

// Collective. Grows one tree, and adds it to the device's margins.
Tree grow_tree(const TreeRequest& request, Device& device, Group& group);

// Adds a recorded tree to the device's margins. The tree must have been grown with the same cuts.
void replay_tree(const Tree& tree, Device& device);

}  // namespace treering
