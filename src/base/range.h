#pragma once

#include <cstddef>

namespace treering {

struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }
};

// Part `index` of [0, total) cut into `parts` nearly equal runs.
inline Range part_of(std::size_t total, std::size_t parts, std::size_t index) {
  const auto edge = [&](std::size_t i) { return total / parts * i + total % parts * i / parts; };
  return {edge(index), edge(index + 1)};
}

inline std::size_t divide_up(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

}  // namespace treering
