#pragma once

// Tables for the tests of finding cuts on GPUs, and ways to hand their rows to a worker.

#include <deque>
#include <random>

#include "binning/bin_layout.h"
#include "binning/column_sorter.h"
#include "dataset/device_rows.h"
#include "dataset/views.h"
#include "gpu/cuda/memory.h"
#include "gpu/device_array.h"
#include "gpu/worker_gpus.h"
#include "gpu_support.h"

namespace treering::sorting {

enum class Storage : std::uint8_t { kDense, kSparse, kByColumn, kOnFirstGpu, kOnLastGpu };

struct Cells {
  Schema schema;
  std::size_t rows = 0;
  std::vector<float> values;  // row by row
  std::vector<float> weights;

  // One piece for each storage. Sparse rows list their features backwards, and some missing ones.
  TrainingData share(Range range, const std::vector<Storage>& storages) const {
    TrainingData data{schema, std::vector<Dataset>(1)};
    for (std::size_t i = 0; i < storages.size(); ++i) {
      const Range part = part_of(range.size(), storages.size(), i);
      if (part.size() > 0)
        data.sets[0].add(piece({range.begin + part.begin, range.begin + part.end}, storages[i]));
    }
    if (!weights.empty())
      data.sets[0].weights = std::vector(weights.data() + range.begin, weights.data() + range.end);
    return data;
  }

 private:
  Piece piece(Range range, Storage storage) const {
    const std::size_t width = schema.features;
    const auto own = std::span(values).subspan(range.begin * width, range.size() * width);
    if (storage == Storage::kDense) return {range.begin, {range.size(), own.data(), width}};
    if (storage == Storage::kSparse) return sparse_piece(range);
    if (storage == Storage::kByColumn) return piece_by_column(range);
    const int number = storage == Storage::kOnFirstGpu ? 0 : gpu::find_gpus().gpus.back().number;
    const auto array =
        gpu::allocate_array(number, gpu::NumberType::kFloat32, {range.size(), width});
    gpu::copy_bytes(number, array.data, own.data(), own.size_bytes());
    return gpu::device_piece(array);
  }

  Piece sparse_piece(Range range) const {
    const auto tile = std::make_shared<Tile>();
    tile->offsets.push_back(0);
    for (std::size_t row = range.begin; row < range.end; ++row) {
      for (std::uint32_t feature = schema.features; feature-- > 0;) {
        const float value = values[row * schema.features + feature];
        if (is_nan(value) && (row + feature) % 97 != 0) continue;
        tile->features.push_back(feature);
        tile->values.push_back(value);
      }
      tile->offsets.push_back(tile->values.size());
    }
    return {range.begin,
            {range.size(), tile->values.data(), 0, tile->offsets.data(), tile->features.data()},
            tile};
  }

  Piece piece_by_column(Range range) const {
    const auto turned = std::make_shared<std::vector<float>>(range.size() * schema.features);
    std::vector<StridedColumn> columns;
    for (std::size_t feature = 0; feature < schema.features; ++feature) {
      float* const column = turned->data() + feature * range.size();
      for (std::size_t i = 0; i < range.size(); ++i)
        column[i] = values[(range.begin + i) * schema.features + feature];
      columns.push_back({column, 1});
    }
    return strided_piece(range.size(), std::move(columns), turned);
  }
};

// Every cell is `value(feature, random)`.
template <class Value>
Cells make_cells(std::size_t rows, std::uint32_t features, std::uint32_t seed, Value value) {
  Cells cells{{.features = features}, rows};
  std::mt19937 random(seed);
  for (std::size_t i = 0; i < rows * features; ++i)
    cells.values.push_back(value(static_cast<std::uint32_t>(i % features), random));
  return cells;
}

inline BinLayout find_layout(Group& group, DeviceFactory& factory, const TrainingData& data,
                             std::uint32_t max_bin, ThreadPool& pool) {
  const SetTotals totals = sum_up(group, data.sets[0], pool);
  return make_bin_layout(group, *factory.make_sorter(data, totals.weight_scale), data.schema,
                         totals.rows, max_bin);
}

}  // namespace treering::sorting
