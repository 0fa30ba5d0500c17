#include "dataset/row_moves.h"

#include <algorithm>

namespace treering {
namespace {

constexpr std::size_t kRowsSampled = 1024;

std::uint64_t end_of(const Stretch& stretch) { return stretch.first_row + stretch.rows; }

class LaterRows final : public RowReader {
 public:
  LaterRows(Piece whole, std::size_t skipped) : whole_(std::move(whole)), skipped_(skipped) {}

  bool sparse() const override { return whole_.sparse(); }

  Window read(Range rows, Range features, Tile& tile) const override {
    return whole_.read({skipped_ + rows.begin, skipped_ + rows.end}, features, tile);
  }

 private:
  Piece whole_;
  std::size_t skipped_;
};

Piece part_of_piece(const Piece& whole, Range rows, std::uint64_t first_row) {
  Piece part = whole;
  part.first_row = first_row;
  part.rows.count = rows.size();
  if (rows.begin == 0) return part;
  if (whole.reader) {
    part.reader = std::make_shared<LaterRows>(whole, rows.begin);
  } else {
    part.rows = whole.rows.slice(rows.begin, rows.end);
  }
  return part;
}

std::vector<float> part_of_columns(const SharedValues& values, std::size_t rows, Range some) {
  std::vector<float> part;
  for (std::size_t first = 0; first < values.size(); first += rows)
    part.insert(part.end(), values.begin() + first + some.begin, values.begin() + first + some.end);
  return part;
}

}  // namespace

Stretches without(const Stretches& all, const Stretches& others) {
  Stretches left;
  auto other = others.begin();
  for (const Stretch& stretch : all) {
    for (std::uint64_t at = stretch.first_row; at < end_of(stretch);) {
      while (other != others.end() && end_of(*other) <= at) ++other;
      const bool is_cut = other != others.end() && other->first_row < end_of(stretch);
      const std::uint64_t stop = is_cut ? other->first_row : end_of(stretch);
      if (at < stop) left.push_back({at, stop - at});
      at = is_cut ? end_of(*other) : stop;
    }
  }
  return left;
}

Stretches joined(Stretches some, const Stretches& others) {
  some.insert(some.end(), others.begin(), others.end());
  std::ranges::sort(some, {}, &Stretch::first_row);
  Stretches all;
  for (const Stretch& stretch : some) {
    if (!all.empty() && end_of(all.back()) == stretch.first_row) {
      all.back().rows += stretch.rows;
    } else if (stretch.rows > 0) {
      all.push_back(stretch);
    }
  }
  return all;
}

Stretches positions_of(const Dataset& data, Range own) {
  Stretches found;
  data.for_each_piece(own, [&](const Piece& piece, Range rows, std::size_t /*first*/) {
    found.push_back({piece.first_row + rows.begin, rows.size()});
  });
  return joined(std::move(found), {});
}

Dataset rows_in(const Dataset& data, Stretch stretch) {
  std::size_t first = 0;
  for (const Piece& piece : data.pieces()) {
    if (piece.first_row < stretch.first_row)
      first += std::min<std::uint64_t>(piece.rows.count, stretch.first_row - piece.first_row);
  }
  const Range own{first, first + stretch.rows};
  Dataset part;
  part.name = data.name;
  part.targets = data.targets;
  part.labels = part_of_columns(data.labels, data.rows(), own);
  part.weights = part_of_columns(data.weights, data.rows(), own);
  part.base_margins = part_of_columns(data.base_margins, data.rows(), own);
  for (const std::uint32_t start : data.query_starts) {
    if (start >= own.begin && start <= own.end)
      part.query_starts.push_back(static_cast<std::uint32_t>(start - own.begin));
  }
  data.for_each_piece(own, [&](const Piece& piece, Range rows, std::size_t /*first*/) {
    if (rows.size() > 0) part.add(part_of_piece(piece, rows, piece.first_row + rows.begin));
  });
  return part;
}

Dataset join_parts(const Dataset& model, std::vector<Dataset> parts) {
  std::ranges::sort(parts, {}, [](const Dataset& part) { return part.pieces().at(0).first_row; });
  Dataset all;
  all.name = model.name;
  all.targets = model.targets;
  if (!model.query_starts.empty()) all.query_starts = {0};
  Order order;
  for (const Dataset& part : parts) {
    order.push_back({order.size(), {0, part.rows()}});
    for (const std::uint32_t start : part.query_starts) {
      if (start > 0) all.query_starts.push_back(static_cast<std::uint32_t>(all.rows() + start));
    }
    for (const Piece& piece : part.pieces()) all.add(piece);
  }
  const auto join = [&](SharedValues Dataset::* member, float otherwise) {
    std::vector<std::vector<float>> by_part;
    by_part.reserve(parts.size());
    for (Dataset& part : parts) by_part.push_back(std::move((part.*member).edit()));
    all.*member = join_values(order, by_part, otherwise);
  };
  join(&Dataset::labels, 0);
  join(&Dataset::weights, 1);
  join(&Dataset::base_margins, 0);
  return all;
}

Dataset with_values(const Dataset& data, std::span<const Piece> values) {
  Dataset by_own_row;
  for (const Piece& piece : values) by_own_row.add(piece);
  Dataset result = data;
  result.clear_pieces();
  for (const Stretch& stretch : stretches_of(data)) {
    const Range own{result.rows(), result.rows() + stretch.rows};
    by_own_row.for_each_piece(own, [&](const Piece& piece, Range rows, std::size_t first) {
      if (rows.size() > 0)
        result.add(part_of_piece(piece, rows, stretch.first_row + first - own.begin));
    });
  }
  return result;
}

RowShape shape_of_rows(const Dataset& data) {
  const Piece& first = data.pieces().at(0);
  if (!first.sparse()) return {.bytes = static_cast<double>(first.rows.width * sizeof(float))};
  const std::size_t rows = std::min(data.rows(), kRowsSampled);
  RowShape shape{.sparse = true};
  data.for_each_run(
      {0, rows}, [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
        const std::size_t words = run.sparse()
                                      ? 2 * (run.offsets[run.count] - run.offsets[0] + run.count)
                                      : run.count * run.width;
        shape.bytes += static_cast<double>(words * sizeof(float)) / static_cast<double>(rows);
      });
  return shape;
}

}  // namespace treering
