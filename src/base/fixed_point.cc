#include "base/fixed_point.h"

#include <cmath>

namespace treering {

void ExactSum::carry() {
  for (std::size_t i = 0; i + 1 < limbs_.size(); ++i) {
    limbs_[i + 1] += limbs_[i] >> kLimbBits;
    limbs_[i] &= 0xFFFFFFFF;
  }
}

ExactSum& ExactSum::operator+=(const ExactSum& other) {
  for (std::size_t i = 0; i < limbs_.size(); ++i) limbs_[i] += other.limbs_[i];
  carry();
  return *this;
}

double ExactSum::value() const {
  ExactSum sum = *this;
  sum.carry();
  const bool negative = sum.limbs_.back() < 0;
  if (negative) {
    for (std::int64_t& limb : sum.limbs_) limb = -limb;
    sum.carry();
  }
  double total = 0;
  for (std::size_t i = 0; i < limbs_.size(); ++i) {
    total += std::ldexp(static_cast<double>(sum.limbs_[i]), static_cast<int>(i * kLimbBits) - 1075);
  }
  return negative ? -total : total;
}

}  // namespace treering
