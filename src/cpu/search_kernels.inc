// The search for a numeric split, for one SIMD target. A cheap upper bound on the score rules out
// nearly all positions; the exact rule decides among the rest.

// Columns with up to this many bins are bounded many at a time.
constexpr std::uint32_t kFewBins = 8;
constexpr std::uint32_t kBlockBins = 256;
constexpr std::size_t kRoom = kBlockBins + 2 * kFewBins + HWY_MAX_BYTES / sizeof(float) + 1;

// ScoreBound for many splits at once: eight to a 256-bit register, with no conversion from 64 bits.
class ScoreBounds {
 public:
  ScoreBounds(const SplitRule& rule, GradientSum total)
      : bound_(rule), total_gradient_(high(total.gradient)), total_hessian_(high(total.hessian)) {}

  std::int32_t threshold(double score) const { return bound_.threshold(score); }

  // Writes the bound of each split that sends `lefts[i] + extra` left, and returns the largest.
  // Both arrays must be padded to whole vectors.
  std::int32_t fill(const GradientSum* lefts, std::size_t count, GradientSum extra,
                    std::int32_t* bounds) const {
    const hn::ScalableTag<float> d;
    const hn::RebindToSigned<decltype(d)> di;
    const auto left_gradient = hn::Set(di, high(extra.gradient));
    const auto left_hessian = hn::Set(di, high(extra.hessian));
    const auto right_gradient = hn::Set(di, total_gradient_ - high(extra.gradient));
    const auto right_hessian = hn::Set(di, total_hessian_ - high(extra.hessian) - 2);
    const auto error = hn::Set(d, ScoreBound::kError);
    const auto lambda = hn::Set(d, bound_.lambda);
    const auto min_hessian = hn::Set(d, bound_.min_hessian);
    auto largest = hn::Set(di, -1);
    for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
      auto gradient = hn::Zero(di);
      auto hessian = hn::Zero(di);
      load_high_halves(di, lefts + i, gradient, hessian);
      const auto gl = hn::Add(hn::Abs(hn::ConvertTo(d, hn::Add(left_gradient, gradient))), error);
      const auto gr = hn::Add(hn::Abs(hn::ConvertTo(d, hn::Sub(right_gradient, gradient))), error);
      const auto hl = hn::ConvertTo(d, hn::Add(left_hessian, hessian));
      const auto hr = hn::ConvertTo(d, hn::Max(hn::Sub(right_hessian, hessian), hn::Zero(di)));
      const auto dl = hn::Add(hl, lambda);
      const auto dr = hn::Add(hr, lambda);
      // This is gl^2 / dl + gr^2 / dr, arranged so that it is never 0 / 0.
      const auto above = hn::MulAdd(hn::Mul(gl, gl), dr, hn::MulAdd(hn::Mul(gr, gr), dl, error));
      const auto too_light = hn::VecFromMask(d, hn::Lt(hn::Min(hl, hr), min_hessian));
      const auto bound = hn::BitCast(di, hn::Or(hn::Div(above, hn::Mul(dl, dr)), too_light));
      hn::Store(bound, di, bounds + i);
      largest = hn::Max(largest, bound);
    }
    return hn::GetLane(hn::MaxOfLanes(di, largest));
  }

 private:
  static std::int32_t high(std::int64_t sum) { return ScoreBound::high(sum); }

  template <class Tag, class Vector>
  static void load_high_halves(Tag d, const GradientSum* sums, Vector& gradient, Vector& hessian) {
#if HWY_TARGET == HWY_SCALAR
    gradient = hn::Set(d, high(sums->gradient));
    hessian = hn::Set(d, high(sums->hessian));
#else
    const auto load = [&](std::size_t i) HWY_ATTR {
      return hn::LoadU(d, reinterpret_cast<const std::int32_t*>(sums) + i * hn::Lanes(d));
    };
    const auto first = hn::ConcatOdd(d, load(1), load(0));
    const auto second = hn::ConcatOdd(d, load(3), load(2));
    gradient = hn::ConcatEven(d, second, first);
    hessian = hn::ConcatOdd(d, second, first);
#endif
  }

  ScoreBound bound_;
  std::int32_t total_gradient_;
  std::int32_t total_hessian_;
};

class NumberSearch {
 public:
  NumberSearch(const NumberColumns& columns, GradientSum total, const SplitRule& rule,
               Candidate& best)
      : columns_(columns), total_(total), rule_(rule), best_(best), bounds_(rule, total) {}

  void run() {
    std::size_t count = 0;
    for (std::size_t index = columns_.range.begin; index < columns_.range.end; ++index) {
      const Column& column = columns_.all[index];
      if (column.categorical || (columns_.allowed != nullptr && columns_.allowed[index] == 0))
        continue;
      if (column.bins > kFewBins) {
        search_long(index);
        continue;
      }
      count = list_short(index, count);
      if (count >= kBlockBins) search_short(std::exchange(count, 0));
    }
    search_short(count);
  }

 private:
  ColumnSearch exact(std::size_t index) {
    if (rule_.monotone) rule_.direction = columns_.directions[index];
    const Column& column = columns_.all[index];
    return {column, columns_.histogram + column.first_slot, total_, rule_, best_};
  }

  // A split and its mirror image have one bound, so one bin makes one entry.
  std::size_t list_short(std::size_t index, std::size_t count) {
    const Column& column = columns_.all[index];
    const GradientSum* const bins = columns_.histogram + column.first_slot;
    const auto list = [&](GradientSum left) HWY_ATTR {
      short_lefts_[count] = left;
      short_columns_[count++] = static_cast<std::uint32_t>(index);
    };
    GradientSum sum = bins[0];
    list(sum);
    if (column.bins == 1) return count;
    for (std::uint32_t bin = 1; bin < column.bins; ++bin) list(sum += bins[bin]);
    // If the missing values go left, the right child's sum is a suffix sum of the bins.
    for (std::uint32_t bin = 1; column.has_missing && bin < column.bins; ++bin)
      list(sum = sum - bins[bin - 1]);
    return count;
  }

  void search_short(std::size_t count) {
    std::int32_t threshold = bounds_.threshold(best_.score);
    if (count == 0 || fill(short_lefts_.data(), count, {}) < threshold) return;
    std::size_t searched = SIZE_MAX;
    for (std::size_t i = 0; i < count; ++i) {
      if (values_[i] < threshold || short_columns_[i] == searched) continue;
      const ColumnSearch search = exact(searched = short_columns_[i]);
      search.try_all_thresholds(search.sum_missing());
      threshold = bounds_.threshold(best_.score);
    }
  }

  void search_long(std::size_t index) {
    const ColumnSearch search = exact(index);
    const std::uint32_t bins = search.column.bins;
    GradientSum missing = bins > kBlockBins ? search.sum_missing() : GradientSum{};
    auto* const prefixes = reinterpret_cast<Packed*>(prefixes_.data());
    Packed sum{};
    for (std::uint32_t first = 0; first < bins; first += kBlockBins) {
      const std::uint32_t count = smaller(kBlockBins, bins - first);
      const auto* const own = reinterpret_cast<const Packed*>(search.bins + first);
      prefixes[0] = sum;
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count; ++i) prefixes[i + 1] = sum += own[i];
      if (bins <= kBlockBins && search.column.has_missing) missing = total_ - prefixes_[count];
      scan(search, {first + 1, first + 1 + count}, &prefixes_[1], {});
      if (missing != GradientSum{}) scan(search, {first, first + count}, prefixes_.data(), missing);
    }
  }

  // `lefts` are the sums of the bins before each position. `missing` goes left, unless it is 0.
  void scan(const ColumnSearch& search, Range positions, GradientSum* lefts, GradientSum missing) {
    const std::size_t count = positions.size();
    std::int32_t threshold = bounds_.threshold(best_.score);
    const std::int32_t largest = fill(lefts, count, missing);
    if (largest < threshold) return;
    const bool follow = missing != GradientSum{};
    const auto try_at = [&](std::size_t i) HWY_ATTR {
      search.try_threshold(static_cast<std::uint32_t>(positions.begin + i), lefts[i] + missing,
                           follow ? Missing::kLeft : Missing::kRight);
      threshold = bounds_.threshold(best_.score);
    };
    // Try the highest bound first, which raises the threshold and rules out most others.
    try_at(next_reaching(largest, 0, count));
    for (std::size_t i = 0; (i = next_reaching(threshold, i, count)) < count; ++i) {
      // Across an empty bin scores are equal, and the neighbour wins the tie.
      const std::size_t neighbour = follow ? i + 1 : i - 1;
      if (neighbour >= count || lefts[neighbour] != lefts[i]) try_at(i);
    }
  }

  // Pads `lefts` with copies of its last sum, computes the bounds, and returns the largest.
  std::int32_t fill(GradientSum* lefts, std::size_t count, GradientSum extra) {
    for (std::size_t i = count; i % hn::Lanes(hn::ScalableTag<float>()) != 0; ++i)
      lefts[i] = lefts[count - 1];
    return bounds_.fill(lefts, count, extra, values_.data());
  }

  std::size_t next_reaching(std::int32_t threshold, std::size_t i, std::size_t count) const {
    const hn::ScalableTag<std::int32_t> d;
    const auto below = hn::Set(d, threshold - 1);
    while (i + hn::Lanes(d) <= count && hn::AllFalse(d, hn::Gt(hn::LoadU(d, &values_[i]), below)))
      i += hn::Lanes(d);
    while (i < count && values_[i] < threshold) ++i;
    return i;
  }

  // Uninitialised storage, so that a search of a few columns does not pay for clearing it.
  template <class T>
  struct Room {
    alignas(kCacheLine) std::array<std::byte, kRoom * sizeof(T)> bytes;
    T* data() { return reinterpret_cast<T*>(bytes.data()); }
    T& operator[](std::size_t i) { return data()[i]; }
  };

  const NumberColumns columns_;
  const GradientSum total_;
  SplitRule rule_;
  Candidate& best_;
  const ScoreBounds bounds_;
  alignas(kCacheLine) std::array<std::int32_t, kRoom> values_;  // the latest bounds
  std::array<std::uint32_t, kRoom> short_columns_;
  Room<GradientSum> short_lefts_;
  Room<GradientSum> prefixes_;
};

void search_numbers(const NumberColumns& columns, GradientSum total, const SplitRule& rule,
                    Candidate& best) {
  NumberSearch(columns, total, rule, best).run();
}

void subtract(std::span<const GradientSum> part, GradientSum* __restrict whole) {
  for (std::size_t i = 0; i < part.size(); ++i) whole[i] = whole[i] - part[i];
}
