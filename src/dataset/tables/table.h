#pragma once

// Rows that a program holds, as behind Python's DMatrix.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/threads.h"
#include "collective/group.h"
#include "collective/seat.h"
#include "dataset/dataset.h"
#include "dataset/row_order.h"
#include "formats/cells/category_value.h"
#include "formats/cells/large_numbers.h"

namespace treering {

// How columns are matched where both sides have names.
enum class Naming : std::uint8_t {
  kByPosition,
  kSameNames,
  kNeededNames,  // the table may have others too
};

class Spill;
class TableCache;
class UnknownCategories;
struct TableOrigin;

// One worker's rows, with their own columns and categories. Copies share the values and labels.
//
// A categorical column without names holds raw codes. So does any column of a table without `info`,
// if a model takes it for categorical.
class Table {
 public:
  Schema schema;
  std::size_t targets = 1;
  SharedValues labels;  // target by target
  std::vector<float> lower_bounds;
  std::vector<float> upper_bounds;
  SharedValues weights;                     // for each row, or for each query
  SharedValues base_margins;                // output by output
  std::vector<std::uint32_t> query_starts;  // and where the last one ends
  std::vector<std::string> outer_queries;   // the ids of the first and the last, if they have any
  // The width is only that of the highest feature that occurs, as in libsvm. A model ignores the
  // features that it does not know.
  bool open_ended = false;
  // Its cells have lost their padding, and its missing values may stand for words such as NA.
  bool from_text_file = false;
  std::string path;  // the file, folder or glob that the rows were read from, if any
  std::vector<CategorySource> category_sources;  // by feature; it may end early
  // Where the rows lie among all workers'; if empty, they go by rank. Each stretch is made of whole
  // pieces and whole queries.
  std::vector<Stretch> places;
  // A sample of the features' large whole numbers, as they were before they became float32.
  std::vector<LargeNumber> large_numbers;
  // The values are on a GPU, in an array of our own and not in the caller's.
  bool converted_on_gpu = false;
  // Null unless the values can never change. Copies of the table share it.
  std::shared_ptr<TableCache> cache;
  // Null unless the job may shrink, and the rows are an unchanged shard of some files.
  std::shared_ptr<const TableOrigin> origin;
  // Reads any stretch of all workers' rows, with no collective calls. It is empty unless this table
  // is an unchanged shard of some files.
  std::function<Table(Stretch)> read_again;

  // Appends rows without copying them. Categorical values are codes in `schema`.
  void add(const Rows& rows, std::shared_ptr<const void> storage);
  void add(Piece piece);

  // Replaces the values by a copy of them.
  void set_values(std::vector<Piece> pieces);

  // Appends a batch with the same columns and any categories. With `spill`, its values are copied.
  void append_values(const Table& batch, Spill* spill);

  std::size_t rows() const { return values_.rows(); }
  const Dataset& values() const { return values_; }
  bool sparse() const { return std::ranges::all_of(values_.pieces(), &Piece::sparse); }

  const CategorySource& category_source(std::size_t feature) const;

  // Gives a categorical column the names of its codes.
  void set_categories(std::size_t feature, std::vector<std::string> names, CategorySource source);

  // Returns a table with the same columns, and the values of the `chosen` rows in that order.
  Table take_values(std::vector<std::uint32_t> chosen) const;

  // The values and base margins in a model's columns and codes. An unseen category is missing,
  // and is added to `unknown` if that is given.
  Dataset values_for(const Schema& model, Naming naming = Naming::kSameNames,
                     UnknownCategories* unknown = nullptr) const;

 private:
  Dataset values_;
};

// Replaces the table's values by a copy. Values on a GPU are copied within it.
void hold_values(Table& table, Spill& spill);

// As `Table::take_values`. Rows that are in files are copied to `spill` in their new order, since
// reading them one by one in each pass would be slow.
Table slice_values(const Table& table, std::vector<std::uint32_t> chosen, Spill& spill);

// Covers the columns and the values. The order of categories counts only if they were declared.
std::uint64_t checksum_of_values(const Table& table);

// Lets a table that was read from a path follow its job to another number of workers.
struct TableOrigin {
  Seat seat;  // whose shard the table holds
  // Reads the shard of another seat. It makes no collective calls.
  std::function<Table(Seat)> read;
};

// Replaces the table's rows by the shard of `seat`, unless it holds that shard or has no origin.
// The names and types that the program gave to its columns stay.
void take_shard(Table& table, Seat seat);

// Gives rows that were read again the names and types that the program gave to the table's columns.
void copy_column_settings(const Table& table, Table& other_rows);

struct NamedTable {
  std::string name;
  Table table;
};

// Collective, and refuses on all ranks together. Returns the schema of all workers' training rows.
// If training adds to a model, `known` is that model's schema. See dataset/schema/agreement.h.
Schema agree_on_schema(Group& group, const Table& training, const Schema* known, ThreadPool& pool);

// Collective. Returns the training rows' column names, in their own order and not a model's.
std::vector<std::string> agree_on_column_names(Group& group, const Table& training);

// Checks one worker's rows of a set, and numbers them from 0. `binned` is for the training set.
Dataset checked_set(const Table& table, const Schema& schema, const LabelRule& rule, bool binned,
                    ThreadPool& pool);

// Collective, and refuses on all ranks together. Checks labels, weights and values, and numbers the
// rows by their places, or else in rank order.
TrainingData assemble(Group& group, std::span<const NamedTable> sets, const Schema& schema,
                      const LabelRule& rule, ThreadPool& pool);

}  // namespace treering
