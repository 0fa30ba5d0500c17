#pragma once

// Finds the features in which different whole numbers become the same float32, as 20240103 and
// 20240104 do. Only numbers from 2^24 on can, so readers pass only those.
//
// Each feature has a hash table of its numbers, keyed by their float32. The first collision settles
// the feature, and frees its table. Most features get there within a few thousand numbers.

#include <cmath>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "base/schema.h"

namespace treering {

struct LargeNumber {
  std::uint32_t feature = 0;
  std::int64_t value = 0;

  auto fields() { return std::tie(feature, value); }
};

inline bool is_large(double value) { return std::abs(value) >= 0x1p24; }

class LargeNumbers {
 public:
  bool is_settled(std::uint32_t feature) const {
    return feature < settled_.size() && settled_[feature];
  }

  void add(LargeNumber number);
  void add(std::span<const LargeNumber> numbers);

  // Ignores a fraction. If the number was read from the start of `text`, that gives the digits
  // which a double lacks.
  void add(std::uint32_t feature, double value, std::string_view text = {});

  // A few thousand numbers at most, to compare with other workers'. They show every collision.
  std::vector<LargeNumber> sample() const;

  // The warning is empty if no numeric feature has a collision.
  std::string warning(const Schema& schema) const;

 private:
  friend class SharedLargeNumbers;

  struct Table {
    std::vector<std::int64_t> slots;  // a power of two of them; 0 marks a free one
    std::size_t count = 0;

    std::int64_t& slot_for(std::int64_t value);
    void grow();
  };

  void settle(std::uint32_t feature);

  std::unordered_map<std::uint32_t, Table> tables_;
  std::size_t count_ = 0;                // of the numbers in all tables
  std::vector<LargeNumber> collisions_;  // in pairs
  std::vector<bool> settled_;            // by feature
};

// Gathers the numbers that several threads find. Each fills its own LargeNumbers, without a lock.
class SharedLargeNumbers {
 public:
  // An empty one for a thread, which skips the features that are settled already.
  LargeNumbers start() const;
  void merge(const LargeNumbers& found);
  std::vector<LargeNumber> sample() const;

 private:
  mutable std::mutex mutex_;
  LargeNumbers all_;
};

}  // namespace treering
