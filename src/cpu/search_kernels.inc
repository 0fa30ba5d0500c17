// The search for a numeric split, for one SIMD target. A cheap upper bound, with no division, rules
// out nearly all positions; the exact rule decides among the rest.

// Up to this many bins, the bound costs more than it saves.
constexpr std::uint32_t kFewBins = 3;
constexpr std::uint32_t kBlockBins = 256;

// The sums of the bins before each of a block of positions.
struct Prefixes {
  static constexpr std::size_t kRoom = kBlockBins + 1 + HWY_MAX_BYTES / sizeof(std::int64_t);
  alignas(kCacheLine) std::array<std::int64_t, kRoom> gradient;
  alignas(kCacheLine) std::array<std::int64_t, kRoom> hessian;
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  // Returns the sum up to the end of the block.
  GradientSum fill(const GradientSum* bins, std::uint32_t begin, std::uint32_t end,
                   GradientSum before) {
    first = begin;
    count = end - begin + 1;
    std::int64_t g = gradient[0] = before.gradient;
    std::int64_t h = hessian[0] = before.hessian;
    for (std::size_t i = 1, size = count; i < size; ++i) {
      gradient[i] = g += bins[begin + i - 1].gradient;
      hessian[i] = h += bins[begin + i - 1].hessian;
    }
    for (std::size_t i = 0; i < hn::Lanes(hn::ScalableTag<double>()); ++i) {
      gradient[count + i] = hessian[count + i] = 0;
    }
    return {g, h};
  }
};

struct NumberSearch : ColumnSearch {
  // `with_left` is the sum over missing values if they go left.
  void scan(const Prefixes& prefixes, GradientSum with_left, Missing missing) const {
    // Far more than the rounding of either side of the comparison.
    constexpr double kSlack = 1 - 1e-12;
    const hn::ScalableTag<double> d;
    const hn::RebindToSigned<decltype(d)> di;
    const auto gradient_unit = hn::Set(d, rule.gradient_unit);
    const auto hessian_unit = hn::Set(d, rule.hessian_unit);
    const auto lambda = hn::Set(d, rule.lambda);
    const auto lightest = hn::Set(d, larger(rule.min_child_weight, rule.hessian_unit) * kSlack);
    const auto total_g = hn::Set(di, total.gradient);
    const auto total_h = hn::Set(di, total.hessian);
    const auto extra_g = hn::Set(di, with_left.gradient);
    const auto extra_h = hn::Set(di, with_left.hessian);
    auto to_beat = hn::Set(d, best.score * kSlack);
    for (std::size_t i = 0; i < prefixes.count; i += hn::Lanes(d)) {
      const auto left_g = hn::Add(hn::Load(di, &prefixes.gradient[i]), extra_g);
      const auto left_h = hn::Add(hn::Load(di, &prefixes.hessian[i]), extra_h);
      const auto gl = hn::Mul(hn::ConvertTo(d, left_g), gradient_unit);
      const auto hl = hn::Mul(hn::ConvertTo(d, left_h), hessian_unit);
      const auto gr = hn::Mul(hn::ConvertTo(d, hn::Sub(total_g, left_g)), gradient_unit);
      const auto hr = hn::Mul(hn::ConvertTo(d, hn::Sub(total_h, left_h)), hessian_unit);
      const auto dl = hn::Add(hl, lambda);
      const auto dr = hn::Add(hr, lambda);
      // gl^2 / dl + gr^2 / dr >= best, times dl * dr
      const auto bound = hn::Add(hn::Mul(hn::Mul(gl, gl), dr), hn::Mul(hn::Mul(gr, gr), dl));
      const auto may_win = hn::And(hn::Ge(bound, hn::Mul(to_beat, hn::Mul(dl, dr))),
                                   hn::Ge(hn::Min(hl, hr), lightest));
      if (HWY_LIKELY(hn::AllFalse(d, may_win))) continue;
      for (std::size_t at = i; at < smaller<std::size_t>(i + hn::Lanes(d), prefixes.count); ++at) {
        try_threshold(prefixes.first + static_cast<std::uint32_t>(at),
                      GradientSum{prefixes.gradient[at], prefixes.hessian[at]} + with_left,
                      missing);
      }
      to_beat = hn::Set(d, best.score * kSlack);
    }
  }
};

void search_numbers(const Column& column, const GradientSum* bins, GradientSum total,
                    const SplitRule& rule, Candidate& best) {
  const NumberSearch search{{column, bins, total, rule, best}};
  const GradientSum missing = search.sum_missing();
  if (missing == total) return;
  if (column.bins <= kFewBins) return search.try_all_thresholds(missing);
  const bool both_ways = missing != GradientSum{};
  GradientSum before;
  Prefixes prefixes;
  for (std::uint32_t first = 0; first < column.bins; first += kBlockBins) {
    before = prefixes.fill(bins, first, smaller(first + kBlockBins, column.bins), before);
    search.scan(prefixes, {}, Missing::kRight);
    if (both_ways) search.scan(prefixes, missing, Missing::kLeft);
  }
}
