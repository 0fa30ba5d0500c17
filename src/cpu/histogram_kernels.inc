// Histograms, for one SIMD target. A tile's gradients and bins are first gathered, with
// prefetching, into small dense arrays. The loops that add them up then never wait for memory.

// A GradientSum as one register, so that an update is one 128-bit add.
using Packed [[gnu::vector_size(16), gnu::may_alias]] = std::int64_t;

struct alignas(kCacheLine) TileGradients {
  std::array<std::int64_t, 2 * kTileRows> fixed;
  std::array<GradientPair, kTileRows> pairs;

  // Computes `GradientScale::to_fixed_point`, with gradients and hessians in alternate SIMD lanes.
  void convert(const GradientPair* from, std::size_t count, GradientScale scale) {
    std::size_t done = 0;
#if HWY_TARGET != HWY_SCALAR
    const hn::ScalableTag<double> d;
    const hn::RebindToSigned<decltype(d)> di;
    const hn::Rebind<float, decltype(d)> df;
    const auto alternate = [&](double gradient, double hessian) HWY_ATTR {
      return hn::OddEven(hn::Set(d, hessian), hn::Set(d, gradient));
    };
    const auto scales = alternate(scale.gradient, scale.hessian);
    const auto floor = alternate(std::numeric_limits<double>::lowest(), 0);
    const auto one_more = alternate(0, 1);
    const auto rounder = hn::Set(d, kFixedRounder);
    for (const std::size_t step = hn::Lanes(d) / 2; done + step <= count; done += step) {
      const auto scaled = hn::Mul(hn::PromoteTo(d, hn::LoadU(df, &from[done].gradient)), scales);
      const auto least = hn::Add(floor, hn::IfThenElseZero(hn::Gt(scaled, hn::Zero(d)), one_more));
      const auto rounded = hn::BitCast(di, hn::Add(hn::Max(scaled, least), rounder));
      hn::Store(hn::Sub(rounded, hn::BitCast(di, rounder)), di, &fixed[2 * done]);
    }
#endif
    for (; done < count; ++done) {
      const GradientSum sum = scale.to_fixed_point(from[done]);
      fixed[2 * done] = sum.gradient;
      fixed[2 * done + 1] = sum.hessian;
    }
  }

  const Packed* packed() const { return reinterpret_cast<const Packed*>(fixed.data()); }
};

GradientSum sum_gradients(const HistogramTile& tile) {
  const std::size_t count = tile.rows.size();
  TileGradients gradients;
  const bool gapless = tile.rows.back() - tile.rows.front() < count;
  for (std::size_t i = 0; !gapless && i < count; ++i)
    gradients.pairs[i] = tile.gradients[tile.rows[i]];
  gradients.convert(gapless ? tile.gradients + tile.rows.front() : gradients.pairs.data(), count,
                    tile.scale);
  Packed sum{};
  for (std::size_t i = 0; i < count; ++i) sum += gradients.packed()[i];
  return {sum[0], sum[1]};
}

// The extra cache line is room to read ahead, and keeps the words out of each other's cache sets.
using TileWords = std::array<std::array<std::uint64_t, kTileRows + 8>, Panel::kMaxWords>;

template <std::size_t kWords>
void gather(const HistogramTile& tile, const Panel& panel, TileGradients& gradients,
            TileWords& words) {
  const std::uint32_t* const rows = tile.rows.data();
  const GradientPair* const pairs = tile.gradients;
  const std::uint64_t* const bins = panel.words.data();
  for (std::size_t i = 0, count = tile.rows.size(); i < count; ++i) {
    const std::size_t ahead = rows[i + kPrefetchRows];
    __builtin_prefetch(pairs + ahead);
    __builtin_prefetch(bins + ahead * kWords);
    const std::size_t row = rows[i];
    gradients.pairs[i] = pairs[row];
    for (std::size_t word = 0; word < kWords; ++word) words[word][i] = bins[row * kWords + word];
  }
  for (auto& word : words) word[tile.rows.size()] = 0;
}

template <std::size_t kLanes>
void add_word(const std::uint64_t* words, const Packed* gradients, std::size_t count,
              std::span<GradientSum* const> lanes) {
  if constexpr (kLanes > 1) {
    if (lanes.size() < kLanes) return add_word<kLanes - 1>(words, gradients, count, lanes);
  }
  std::array<GradientSum*, kLanes> sums{};
  std::copy_n(lanes.begin(), kLanes, sums.begin());

  // The next row's bins are loaded before this row's stores, so they need not wait behind them.
  std::uint64_t next = words[0];
  for (std::size_t i = 0; i < count; ++i) {
    const Packed gradient = gradients[i];
    const std::uint64_t bins = std::exchange(next, words[i + 1]);
    for (std::size_t k = 0; k < kLanes; ++k)
      reinterpret_cast<Packed*>(sums[k])[(bins >> (8 * k)) & 0xFF] += gradient;
  }
}

struct LooseLane {
  const std::uint8_t* codes;  // the lane's byte in the first row's word
  Packed* sums;
};

// Adds lanes from words in which others are skipped, four at a time; more would spill registers.
template <std::size_t kLanes = 4>
void add_loose(std::span<const LooseLane> lanes, const Packed* gradients, std::size_t count) {
  if constexpr (kLanes > 1) {
    if (lanes.size() < kLanes) return add_loose<kLanes - 1>(lanes, gradients, count);
  }
  std::array<LooseLane, kLanes> own{};
  std::copy_n(lanes.begin(), kLanes, own.begin());
  for (std::size_t i = 0; i < count; ++i) {
    std::array<std::size_t, kLanes> codes{};
    for (std::size_t k = 0; k < kLanes; ++k) codes[k] = own[k].codes[i * sizeof(std::uint64_t)];
    const Packed gradient = gradients[i];
    for (std::size_t k = 0; k < kLanes; ++k) own[k].sums[codes[k]] += gradient;
  }
  if (lanes.size() > kLanes) add_loose(lanes.subspan(kLanes), gradients, count);
}

void add_dense(const HistogramTile& tile, const Panel& panel, std::span<GradientSum* const> lanes) {
  TileGradients gradients;
  alignas(kCacheLine) TileWords words;
  if (panel.stride == 1) gather<1>(tile, panel, gradients, words);
  if (panel.stride == 2) gather<2>(tile, panel, gradients, words);
  if (panel.stride == 4) gather<4>(tile, panel, gradients, words);
  const std::size_t count = tile.rows.size();
  gradients.convert(gradients.pairs.data(), count, tile.scale);

  std::array<LooseLane, Panel::kMaxLanes> loose;
  std::size_t loose_count = 0;
  for (std::size_t first = 0; first < lanes.size(); first += Panel::kWordLanes) {
    const std::uint64_t* const word = words[first / Panel::kWordLanes].data();
    const auto some = lanes.subspan(first, std::min(Panel::kWordLanes, lanes.size() - first));
    if (std::ranges::count(some, nullptr) == 0) {
      add_word<Panel::kWordLanes>(word, gradients.packed(), count, some);
      continue;
    }
    for (std::size_t k = 0; k < some.size(); ++k) {
      if (some[k] == nullptr) continue;
      loose[loose_count++] = {reinterpret_cast<const std::uint8_t*>(word) + k,
                              reinterpret_cast<Packed*>(some[k])};
    }
  }
  if (loose_count > 0) add_loose(std::span(loose).first(loose_count), gradients.packed(), count);
}

// A row's entries are taken in whole groups, with all slots loaded before any is stored to. A mask
// adds 0 for the entries that belong to the next row.
template <std::size_t kGroup, class Slot>
void add_entries(const HistogramTile& tile, const std::uint64_t* starts, const Slot* slots,
                 Packed* sums) {
  constexpr std::size_t kAhead = 8;
  static constexpr auto kMasks = [] {
    std::array<GradientSum, 2 * kGroup> masks{};
    std::fill_n(masks.begin(), kGroup, GradientSum{-1, -1});
    return masks;
  }();
  const std::uint32_t* const rows = tile.rows.data();
  const std::size_t count = tile.rows.size();
  TileGradients gradients;
  std::array<std::array<std::uint64_t, 2>, kTileRows + kAhead> entries;
  std::size_t kept = 0;
  for (std::size_t i = 0; i < count; ++i) {
    __builtin_prefetch(tile.gradients + rows[i + kPrefetchRows]);
    __builtin_prefetch(starts + rows[i + kPrefetchRows]);
    gradients.pairs[i] = tile.gradients[rows[i]];
    entries[i] = {starts[rows[i]], starts[rows[i] + 1]};
  }
  for (std::size_t i = 0; i < count; ++i) {
    const auto row = entries[i];
    gradients.pairs[kept] = gradients.pairs[i];
    entries[kept] = row;
    kept += row[0] < row[1] ? 1U : 0U;
  }
  for (std::size_t i = 0; i < kAhead; ++i) entries[kept + i] = {0, 0};
  gradients.convert(gradients.pairs.data(), kept, tile.scale);

  const auto load_group = [&](std::uint64_t at) HWY_ATTR {
    std::array<std::size_t, kGroup> group{};
    for (std::size_t k = 0; k < kGroup; ++k) group[k] = slots[at + k];
    return group;
  };
  for (std::size_t i = 0; i < kept; ++i) {
    __builtin_prefetch(slots + entries[i + kAhead][0]);
    __builtin_prefetch(slots + entries[i + kAhead][1]);
    const Packed gradient = gradients.packed()[i];
    auto [at, end] = entries[i];
    for (; at + kGroup < end; at += kGroup) {
      for (const std::size_t slot : load_group(at)) sums[slot] += gradient;
    }
    const auto last = load_group(at);
    const auto* const masks = reinterpret_cast<const Packed*>(&kMasks[kGroup - (end - at)]);
    for (std::size_t k = 0; k < kGroup; ++k) sums[last[k]] += gradient & masks[k];
  }
}

template <class Slot>
void add_entries(const HistogramTile& tile, const SparseRows& rows, const Buffer<Slot>& slots,
                 Packed* sums) {
  const std::size_t per_row = slots.size() / rows.starts.size();
  const std::uint64_t* const starts = rows.starts.data();
  if (per_row >= 12) return add_entries<SparseRows::kPadding>(tile, starts, slots.data(), sums);
  if (per_row >= 2) return add_entries<4>(tile, starts, slots.data(), sums);
  add_entries<2>(tile, starts, slots.data(), sums);
}

void add_sparse(const HistogramTile& tile, const SparseRows& rows, GradientSum* histogram) {
  auto* const sums = reinterpret_cast<Packed*>(histogram);
  if (rows.slots.index() == 0) return add_entries(tile, rows, std::get<0>(rows.slots), sums);
  add_entries(tile, rows, std::get<1>(rows.slots), sums);
}
