#pragma once

#include <cstddef>
#include <vector>

namespace treering {

// Gauss-Legendre quadrature on [0, 1]. With n points it is exact for degrees below 2n.
struct GaussRule {
  explicit GaussRule(std::size_t count);

  std::vector<double> points;
  std::vector<double> weights;
};

}  // namespace treering
