#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/schema.h"
#include "formats/cells/category_index.h"

namespace treering {

// The values in some rows that match none of a model's categories. The tallies of chunks and of
// workers add up to the same verdict, however the rows were divided.
class UnknownCategories {
 public:
  // The feature's column has a value that matches a category.
  void add_match(std::size_t feature);

  // `rows` is nothing where they were not counted.
  void add(std::size_t feature, const std::string& name, Mismatch mismatch,
           std::optional<std::uint64_t> rows);

  void add(const UnknownCategories& other);

  // Refuses a column that has only values of another type than the model's, or an ambiguous value.
  // `data` names the rows, such as "the set 'valid'".
  void check_types(const Schema& model, std::string_view data) const;

  // Counts the new categories of each column. Empty if there are none.
  std::string warning(const Schema& model, std::string_view data) const;

  auto fields() { return std::tie(columns_); }

 private:
  struct Column {
    std::vector<std::string> names;  // the first in byte order, up to a limit
    std::uint64_t rows = 0;
    bool rows_are_counted = true;
    bool has_models_type = false;
    bool has_other_type = false;
    std::optional<std::string> ambiguous;

    void add_name(const std::string& name);

    auto fields() {
      return std::tie(names, rows, rows_are_counted, has_models_type, has_other_type, ambiguous);
    }
  };

  Column& column(std::size_t feature);

  std::vector<Column> columns_;  // by feature, as far as any was added
};

}  // namespace treering
