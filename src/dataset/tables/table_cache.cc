#include "dataset/tables/table_cache.h"

#include <cstring>

namespace treering {

bool have_same_bits(const SharedValues& a, const SharedValues& b) {
  if (a.on_device() != b.on_device() || a.size() != b.size()) return false;
  return a.on_device() != nullptr || a.empty() || a.data() == b.data() ||
         std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace treering
