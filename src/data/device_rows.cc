#include "data/device_rows.h"

#include "base/error.h"

namespace treering {
namespace {

[[noreturn]] void lacks_passes() { fail("these rows were not made by gpu::device_piece"); }

}  // namespace

std::vector<ValueSummary> DeviceRows::summarise(Range) const { lacks_passes(); }
std::vector<std::vector<bool>> DeviceRows::find_codes(std::span<const std::size_t>) const {
  lacks_passes();
}
std::uint64_t DeviceRows::hash_values(std::uint64_t) const { lacks_passes(); }
std::uint64_t DeviceRows::hash_column(std::uint64_t, std::uint32_t, const float*) const {
  lacks_passes();
}
Piece DeviceRows::recode(const Recoding&) const { lacks_passes(); }
Piece DeviceRows::choose(const Dataset&, std::span<const std::uint32_t>) const { lacks_passes(); }

}  // namespace treering
