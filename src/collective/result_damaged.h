#pragma once

#include "net/mesh.h"

namespace treering {

// A collective's result failed its check, after it crossed links that are not ours, such as NCCL's.
// The links themselves seem sound, so the other ranks see only the consequences of this break.
class ResultDamaged : public GroupBroken {
 public:
  using GroupBroken::GroupBroken;
};

}  // namespace treering
