#include <map>
#include <numeric>
#include <random>

#include "dataset/spill.h"
#include "dataset/views.h"
#include "support.h"

namespace treering {
namespace {

using Cells = std::map<std::pair<std::size_t, std::size_t>, float>;

// A piece, and the values that it must show.
struct Shown {
  Piece piece;
  std::size_t features = 0;
  Cells cells;
};

class Pieces : public testing::Test {
 protected:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  float any_value() { return below(5) == 0 ? kMissing : static_cast<float>(below(7)); }

  Range any_range(std::size_t limit) {
    const std::size_t begin = below(limit + 1);
    return {begin, begin + below(limit - begin + 1)};
  }

  Shown dense(std::size_t rows, std::size_t features) {
    const auto values = std::make_shared<std::vector<float>>(rows * (features + 1));
    std::ranges::generate(*values, [&] { return any_value(); });
    const auto height = static_cast<std::ptrdiff_t>(rows);
    const auto width = static_cast<std::ptrdiff_t>(features);
    const std::size_t layout = below(4);
    std::vector<StridedColumn> columns;
    Cells cells;
    for (std::ptrdiff_t i = 0; i < width; ++i) {
      const float* const all = values->data();
      const std::array<StridedColumn, 4> layouts = {{{all + i, width},
                                                     {all + i, width + 1},
                                                     {all + i * height, 1},
                                                     {all + (height - 1) * width + i, -width}}};
      const StridedColumn column = columns.emplace_back(layouts.at(layout));
      for (std::ptrdiff_t row = 0; row < height; ++row) {
        const float value = std::get<const float*>(column.first)[row * column.stride];
        if (!std::isnan(value)) cells[{row, i}] = value;
      }
    }
    return {strided_piece(rows, columns, values), features, cells};
  }

  Shown sparse(std::size_t rows, std::size_t features) {
    const auto kept = std::make_shared<Tile>();
    kept->offsets = {0};
    Cells cells;
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t i = features; i-- > 0;) {
        if (below(3) == 0) continue;
        kept->features.push_back(static_cast<std::uint32_t>(i));
        kept->values.push_back(any_value());
        if (!std::isnan(kept->values.back())) cells[{row, i}] = kept->values.back();
      }
      kept->offsets.push_back(kept->values.size());
    }
    const Rows view{rows, kept->values.data(), 0, kept->offsets.data(), kept->features.data()};
    return {{0, view, kept}, features, cells};
  }

  Shown recoded(const Shown& source) {
    Recoding recoding{static_cast<std::uint32_t>(source.features), 3};
    std::vector<std::uint32_t> places(source.features);
    std::iota(places.begin(), places.end(), 0);
    if (below(2) == 0) {
      std::ranges::shuffle(places, random_);
      recoding.sources.resize(places.size());
      for (std::uint32_t i = 0; i < places.size(); ++i) recoding.sources[places[i]] = i;
    }
    const auto mapped = static_cast<std::uint32_t>(below(source.features));
    recoding.maps.push_back({mapped, {3, 2, 1, 0}});
    Cells cells;
    for (const auto& [at, value] : source.cells) {
      const std::size_t feature = places[at.second];
      if (feature == mapped && value <= 3) cells[{at.first, feature}] = 3 - value;
      if (feature != mapped && value != 3) cells[{at.first, feature}] = value;
    }
    return {recoded_piece(source.piece, std::make_shared<Recoding>(recoding)), source.features,
            cells};
  }

  // From the source twice over, so that runs cross from one piece to the next.
  Shown chosen(const Shown& source) {
    const std::size_t count = source.piece.rows.count;
    std::vector<std::uint32_t> rows(count);
    for (std::uint32_t& row : rows) row = static_cast<std::uint32_t>(below(2 * count));
    if (below(2) == 0) std::ranges::sort(rows);
    Cells cells;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t row = rows[i] % count;
      for (auto at = source.cells.lower_bound({row, 0});
           at != source.cells.end() && at->first.first == row; ++at) {
        cells[{i, at->first.second}] = at->second;
      }
    }
    Dataset twice;
    twice.add(source.piece);
    twice.add(source.piece);
    return {chosen_piece(twice, source.features, rows), source.features, cells};
  }

  Shown another_view(const Shown& source) {
    const std::size_t kind = below(3);
    if (kind == 0) return recoded(source);
    if (kind == 1) return chosen(source);
    Dataset data;
    data.add(source.piece);
    Spill in_memory(Spill::IfFull::kFail, 1);
    Spill& spill = below(2) == 0 ? spill_ : in_memory;
    return {spill.keep(data, source.features).at(0), source.features, source.cells};
  }

  void expect_to_show(const Shown& shown) {
    Dataset data;
    data.add(shown.piece);
    data.shift_rows(1000);
    Cells found;
    data.for_each_run(
        {0, data.rows()}, [&](const Rows& run, std::size_t first, std::uint64_t global) {
          EXPECT_EQ(global, first + 1000);
          for (std::size_t row = 0; row < run.count; ++row) {
            run.for_each(row, 0, shown.features,
                         [&](std::size_t i, float value) { found[{first + row, i}] = value; });
          }
        });
    EXPECT_TRUE(found == shown.cells);

    const Range rows = any_range(data.rows());
    const Range features = any_range(shown.features + 1);
    std::erase_if(found, [&](const auto& cell) {
      return cell.first.first - rows.begin >= rows.size() ||
             cell.first.second - features.begin >= features.size();
    });
    Cells block;
    data.for_each_value(rows, features, [&](std::size_t row, std::size_t i, float value) {
      EXPECT_TRUE(block.emplace(std::pair(row, i), value).second);
    });
    EXPECT_TRUE(block == found);
  }

 private:
  std::mt19937 random_{6};
  TemporaryFolder folder_;
  Spill spill_{folder_.path(), 1};
};

TEST_F(Pieces, ShowTheirValuesThroughAnyChainOfViews) {
  // The last two take several tiles, and the very last is read from disk row by row.
  const std::array<std::pair<std::size_t, std::size_t>, 5> shapes = {
      {{1, 1}, {9, 1}, {40, 6}, {7000, 9}, {40, 1600}}};
  for (std::size_t trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const auto [rows, features] = shapes.at(trial < 20 ? 3 + trial % 2 : trial % 3);
    Shown shown = below(2) == 0 ? dense(rows, features) : sparse(rows, features);
    for (int depth = 0; depth < 3; ++depth) expect_to_show(shown = another_view(shown));
  }
}

TEST(Piece, NeedsNoReaderForPlainRows) {
  const std::array<float, 6> values = {1, -0.0F, 3, 4, 5, 6};
  const Piece plain = strided_piece(3, {{values.data(), 2}, {&values[1], 2}}, nullptr);
  EXPECT_EQ(recoded_piece(plain, std::make_shared<Recoding>()).rows.values, values.data());
  plain.rows.for_each(0, 1, 2, [](std::size_t, float zero) { EXPECT_FALSE(std::signbit(zero)); });
}

TEST(Spill, LeavesNoNameAndSaysWhereItCannotWrite) {
  const TemporaryFolder folder;
  const Spill spill(folder.path(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  EXPECT_TRUE(mentions(message_of<Error>([&] { return Spill(folder.path("absent"), 1); }),
                       {"absent", "cache_prefix"}));
}

}  // namespace
}  // namespace treering
