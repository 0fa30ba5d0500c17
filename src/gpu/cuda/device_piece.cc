// The DeviceRows behind `device_piece`.

#include <numeric>
#include <utility>

#include "dataset/device_rows.h"
#include "dataset/tiles.h"
#include "dataset/views.h"
#include "gpu/cuda/array_pass.h"
#include "gpu/device_array.h"
#include "gpu/kernels/inspection.h"

namespace treering::gpu {
namespace {

DeviceArray view_of(const Piece& piece) {
  const DeviceRows& rows = *piece.on_device();
  DeviceArray array{.device = rows.device(), .data = const_cast<float*>(rows.values())};
  array.set_shape({piece.rows.count, piece.rows.width});
  return array;
}

class ArrayRows final : public DeviceRows {
 public:
  explicit ArrayRows(DeviceArray array) : array_(std::move(array)) {}

  int device() const override { return array_.device; }
  const float* values() const override { return static_cast<const float*>(array_.data); }

  Window read(Range rows, Range features, Tile& tile) const override {
    // A copy of some columns costs more for each byte, so it must leave most of them out.
    constexpr std::size_t kWorthSkipping = 256;
    const std::size_t width = array_.columns();
    if (width - features.size() < kWorthSkipping) features = {0, width};
    rows = dense_tile(rows, features.size());
    tile.values.resize(rows.size() * features.size());
    const float* const first = values() + rows.begin * width + features.begin;
    const std::size_t bytes = features.size() * sizeof(float);
    if (features.size() == width) {
      copy_bytes(device(), tile.values.data(), first, rows.size() * bytes);
    } else if (bytes > 0) {
      const ArrayPass pass(device());
      check(cudaMemcpy2DAsync(tile.values.data(), bytes, first, width * sizeof(float), bytes,
                              rows.size(), cudaMemcpyDeviceToHost, pass.stream()),
            "copy");
      pass.finish();
    }
    return {{rows.size(), tile.values.data(), features.size()}, features.begin};
  }

  std::vector<ValueSummary> summarise(Range features) const override {
    if (features.size() == 0) return {};
    ArrayPass pass(device());
    auto* const summaries = pass.zeros<ValueSummary>(features.size());
    summarise_columns(pass.stream(), cells(features), summaries);
    return pass.fetch(summaries, features.size());
  }

  std::vector<std::vector<bool>> find_codes(std::span<const std::size_t> limits) const override {
    std::vector<std::size_t> starts(limits.size() + 1);
    std::partial_sum(limits.begin(), limits.end(), starts.begin() + 1);
    ArrayPass pass(device());
    auto* const seen = pass.zeros<std::uint8_t>(starts.back());
    mark_codes(pass.stream(), cells({0, std::min(limits.size(), array_.columns())}), 0,
               pass.upload(starts), seen);
    const std::vector<std::uint8_t> flags = pass.fetch(seen, starts.back());
    std::vector<std::vector<bool>> found;
    found.reserve(limits.size());
    for (std::size_t i = 0; i < limits.size(); ++i) {
      found.emplace_back(flags.data() + starts[i], flags.data() + starts[i + 1]);
    }
    return found;
  }

  std::uint64_t hash_values(std::uint64_t first_row) const override {
    return hash(cells({0, array_.columns()}), first_row, 0);
  }

  std::uint64_t hash_column(std::uint64_t first_row, std::uint32_t column,
                            const float* column_values) const override {
    return hash({column_values, array_.rows()}, first_row, column);
  }

  Piece recode(const Recoding& recoding) const override {
    return device_piece(join_columns({&array_, 1}, recoding, ArrayOrder::kByRow));
  }

  Piece choose(const Dataset& source, std::span<const std::uint32_t> rows) const override {
    std::vector<DeviceArray> parts;
    for (const Piece& piece : source.pieces()) parts.push_back(view_of(piece));
    return device_piece(join_rows(parts, ArrayOrder::kByRow, rows));
  }

 private:
  Cells cells(Range features) const {
    return {values() + features.begin, array_.rows(), static_cast<std::uint32_t>(features.size()),
            static_cast<std::uint32_t>(array_.columns())};
  }

  std::uint64_t hash(const Cells& some, std::uint64_t first_row, std::uint32_t column) const {
    ArrayPass pass(device());
    auto* const sum = pass.zeros<std::uint64_t>(1);
    hash_cells(pass.stream(), some, first_row, column, sum);
    return pass.fetch(sum, 1)[0];
  }

  DeviceArray array_;
};

}  // namespace

Piece device_piece(const DeviceArray& rows) {
  if (rows.size() == 0) return {.rows = {.count = rows.rows(), .width = rows.columns()}};
  const bool in_place = rows.type == NumberType::kFloat32 && rows.shape.size() <= 2 &&
                        rows.contiguous() && rows.nulls == nullptr;
  return lazy_piece(
      rows.rows(), rows.columns(),
      std::make_shared<ArrayRows>(in_place ? rows : join_rows({&rows, 1}, ArrayOrder::kByRow)));
}

}  // namespace treering::gpu
