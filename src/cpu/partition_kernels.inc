// Partitioning rows, for one SIMD target, with no branches: they would be mispredicted half the
// time.

// For each mask of up to eight lanes, the lanes that are set. Highway's own CompressStore is slower
// than scalar code under GCC 12, which copies its table on every call.
alignas(kCacheLine) constexpr auto kSetLanes = [] {
  std::array<std::array<std::int32_t, 8>, 256> table{};
  for (std::size_t mask = 0; mask < table.size(); ++mask) {
    std::size_t count = 0;
    for (std::int32_t lane = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1U) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

std::size_t partition(std::span<std::uint32_t> rows, const std::uint8_t* goes_left,
                      std::uint32_t* scratch) {
  const hn::CappedTag<std::uint32_t, 8> d;
  const std::size_t lanes = hn::Lanes(d);
  std::uint32_t* const data = rows.data();
  std::size_t left = 0;
  std::size_t i = 0;
  // A whole vector is stored each time, but never beyond the rows that have been loaded.
  for (; i + lanes <= rows.size(); i += lanes) {
    std::uint64_t flags = 0;
    std::memcpy(&flags, goes_left + i, lanes);
    const std::size_t mask = flags * 0x0102040810204080 >> 56;  // a bit from each byte
    const std::size_t others = mask ^ ((1U << lanes) - 1);
    const auto some = hn::LoadU(d, data + i);
    const auto pick = [&](std::size_t which) HWY_ATTR {
      return hn::TableLookupLanes(some, hn::SetTableIndices(d, kSetLanes[which].data()));
    };
    hn::StoreU(pick(others), d, scratch + (i - left));
    hn::StoreU(pick(mask), d, data + left);
    left += flags * 0x0101010101010101 >> 56;  // the sum of the bytes
  }
  for (; i < rows.size(); ++i) {
    data[left] = scratch[i - left] = data[i];
    left += goes_left[i];
  }
  std::memcpy(data + left, scratch, (rows.size() - left) * sizeof(std::uint32_t));
  return left;
}
