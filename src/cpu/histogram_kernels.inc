// Histograms, for one SIMD target. A tile's gradients and bins are first gathered, with
// prefetching, into small dense arrays. The loops that add them up then never wait for memory.

// A GradientSum as one register, so that an update is one 128-bit add.
using Packed [[gnu::vector_size(16), gnu::may_alias]] = std::int64_t;

struct alignas(kCacheLine) TileGradients {
  std::array<GradientPair, kTileRows> pairs;
  std::array<std::int64_t, 2 * kTileRows> fixed;

  void convert(const HistogramTile& tile) {
    const GradientScale scale = tile.scale;
    for (std::size_t i = 0, count = tile.rows.size(); i < count; ++i) {
      const GradientSum sum = scale.to_fixed_point({pairs[i].gradient, pairs[i].hessian});
      fixed[2 * i] = sum.gradient;
      fixed[2 * i + 1] = sum.hessian;
    }
  }

  const Packed* packed() const { return reinterpret_cast<const Packed*>(fixed.data()); }
};

GradientSum sum_gradients(const HistogramTile& tile) {
  TileGradients gradients;
  for (std::size_t i = 0; i < tile.rows.size(); ++i)
    gradients.pairs[i] = tile.gradients[tile.rows[i]];
  gradients.convert(tile);
  Packed sum{};
  for (std::size_t i = 0; i < tile.rows.size(); ++i) sum += gradients.packed()[i];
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

template <std::size_t kColumns>
void add_word(const std::uint64_t* words, const Packed* gradients, std::size_t count,
              std::span<const Column> columns, Packed* histogram) {
  if constexpr (kColumns > 1) {
    if (columns.size() < kColumns)
      return add_word<kColumns - 1>(words, gradients, count, columns, histogram);
  }
  std::array<char*, kColumns> starts{};
  for (std::size_t k = 0; k < kColumns; ++k) {
    starts[k] =
        reinterpret_cast<char*>(histogram + (columns[k].first_slot - columns[0].first_slot));
    // Hides where it came from, or the compiler works the address out again in every update.
    asm("" : "+r"(starts[k]));
  }

  // The next row's bins are loaded before this row's stores, so they need not wait behind them.
  std::uint64_t next = words[0];
  for (std::size_t i = 0; i < count; ++i) {
    const Packed gradient = gradients[i];
    const std::uint64_t bins = std::exchange(next, words[i + 1]);
    for (std::size_t k = 0; k < kColumns; ++k) {
      reinterpret_cast<Packed*>(starts[k])[(bins >> (8 * k)) & 0xFF] += gradient;
    }
  }
}

void add_dense(const HistogramTile& tile, const Panel& panel, std::span<const Column> columns,
               GradientSum* histogram) {
  TileGradients gradients;
  alignas(kCacheLine) TileWords words;
  if (panel.stride == 1) gather<1>(tile, panel, gradients, words);
  if (panel.stride == 2) gather<2>(tile, panel, gradients, words);
  if (panel.stride == 4) gather<4>(tile, panel, gradients, words);
  gradients.convert(tile);
  for (std::size_t first = 0; first < columns.size(); first += Panel::kWordColumns) {
    GradientSum* const slots = histogram + (columns[first].first_slot - columns[0].first_slot);
    add_word<Panel::kWordColumns>(words[first / Panel::kWordColumns].data(), gradients.packed(),
                                  tile.rows.size(), columns.subspan(first),
                                  reinterpret_cast<Packed*>(slots));
  }
}

void add_sparse(const HistogramTile& tile, const BinnedMatrix& matrix, std::size_t first_slot,
                GradientSum* histogram) {
  constexpr std::size_t kAhead = 8;
  const std::uint32_t* const rows = tile.rows.data();
  const std::uint64_t* const starts = matrix.row_starts().data();
  const std::uint32_t* const slots = matrix.row_slots().data();
  const std::size_t count = tile.rows.size();
  TileGradients gradients;
  std::array<std::array<std::uint64_t, 2>, kTileRows + kAhead> entries;
  for (std::size_t i = 0; i < count; ++i) {
    __builtin_prefetch(tile.gradients + rows[i + kPrefetchRows]);
    __builtin_prefetch(starts + rows[i + kPrefetchRows]);
    gradients.pairs[i] = tile.gradients[rows[i]];
    entries[i] = {starts[rows[i]], starts[rows[i] + 1]};
  }
  for (std::size_t i = 0; i < kAhead; ++i) entries[count + i] = {0, 0};
  gradients.convert(tile);
  auto* const sums = reinterpret_cast<Packed*>(histogram);
  for (std::size_t i = 0; i < count; ++i) {
    const auto [next_begin, next_end] = entries[i + kAhead];
    __builtin_prefetch(slots + next_begin);
    __builtin_prefetch(slots + (next_begin + next_end) / 2);
    __builtin_prefetch(slots + next_end);
    const Packed gradient = gradients.packed()[i];
    for (auto [at, end] = entries[i]; at < end; ++at) sums[slots[at] - first_slot] += gradient;
  }
}
