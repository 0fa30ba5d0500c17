#include "learn/tree/grower.h"

#include <utility>

#include "learn/tree/lossguide.h"

namespace treering {

Tree grow_tree(const TreeRequest& request, Device& device, Group& group) {
  GrowingTree growing(request, device, group);
  if (request.params.grow_policy == GrowPolicy::kDepthwise) {
    growing.grow_by_levels();
    refuse_overflow(growing.tree(), request.round);
    return growing.finish();
  }
  Tree tree = grow_lossguide(growing, request, group.size());
  refuse_overflow(tree, request.round);
  growing.finish();
  return tree;
}

void replay_tree(const Tree& tree, Device& device) {
  device.start_tree(tree.output, {});
  for (std::vector<std::uint32_t> level = {0}; !level.empty();) {
    std::erase_if(level, [&](std::uint32_t node) { return tree.nodes[node].is_leaf(); });
    device.split_rows(tree, level);
    for (const std::uint32_t node : std::exchange(level, {})) {
      level.insert(level.end(), {tree.nodes[node].left, tree.nodes[node].right});
    }
  }
  device.finish_tree(tree);
}

}  // namespace treering
