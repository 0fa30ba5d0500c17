#include "dataset/tables/table.h"

#include "binning/bin_layout.h"
#include "host_layout.h"
#include "support.h"

namespace treering {
namespace {

using Words = std::vector<std::string>;
using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// With the label 0 in each row.
Table table_of(const Floats& values, Schema schema = {.features = 1}) {
  Table table;
  const auto kept = std::make_shared<Floats>(values);
  table.add({values.size() / schema.features, kept->data(), schema.features}, kept);
  table.labels.edit().resize(table.rows());
  table.schema = std::move(schema);
  return table;
}

Schema categorical(Words names) { return {1, {"kind"}, {{true, {std::move(names)}}}}; }

// -1 where one is missing.
Floats values_of(const Dataset& data, std::size_t features = 1) {
  Floats values(data.rows() * features, -1);
  data.for_each_value(
      {0, data.rows()}, {0, features},
      [&](std::size_t row, std::size_t i, float x) { values[row * features + i] = x; });
  return values;
}

TrainingData prepare(Group& group, const Table& table, const LabelRule& rule = {},
                     const Schema* known = nullptr) {
  ThreadPool pool(2);
  const std::array<NamedTable, 1> sets = {{{"train", table}}};
  return assemble(group, sets, agree_on_schema(group, table, known, pool), rule, pool);
}

TrainingData alone(const Table& table, const LabelRule& rule = {}, const Schema* known = nullptr) {
  Group group;
  return prepare(group, table, rule, known);
}

// All ranks must give the same.
std::string refusal(const std::vector<Table>& tables, const LabelRule& rule = {},
                    const Schema* known = nullptr) {
  if (tables.size() == 1) return message_of<InputError>([&] { alone(tables[0], rule, known); });
  Words errors(tables.size());
  run_job(tables.size(), [&](Group& group) {
    errors[group.rank()] =
        message_of<InputError>([&] { prepare(group, tables[group.rank()], rule, known); });
  });
  EXPECT_EQ(errors, Words(errors.size(), errors[0]));
  return errors[0];
}

TEST(Tables, AgreeOnTheCategoriesThatOccur) {
  Schema guessed = categorical({});
  guessed.info[0].categorical = false;
  const std::vector<Table> tables = {Table{}, table_of({1, 0}, categorical({"b", "a", "unused"})),
                                     table_of({kMissing}, guessed),
                                     table_of({0, 1, kMissing}, categorical({"c", "b"}))};
  const std::vector<Floats> codes = {{}, {0, 1}, {-1}, {2, 1, -1}};
  const std::vector<std::uint64_t> first_rows = {0, 0, 2, 3};
  run_job(tables.size(), [&](Group& group) {
    const TrainingData data = prepare(group, tables[group.rank()]);
    EXPECT_EQ(data.schema, categorical({"a", "b", "c"}));
    EXPECT_EQ(values_of(data.sets[0]), codes[group.rank()]);
    for (const Piece& piece : data.sets[0].pieces()) {
      EXPECT_EQ(piece.first_row, first_rows[group.rank()]);
    }
  });
}

TEST(Tables, KeepAModelsCodesAndAppend) {
  const Schema first = alone(table_of({0, 1}, categorical({"10", "9.0"}))).schema;
  EXPECT_EQ(first.info[0].categories, (Categories{{"9", "10"}, true}));
  const TrainingData more = alone(table_of({0, 1, 2}, categorical({"20", "3", "10"})), {}, &first);
  EXPECT_EQ(more.schema.info[0].categories, (Categories{{"9", "10", "3", "20"}, true}));
  EXPECT_EQ(values_of(more.sets[0]), (Floats{3, 2, 1}));
  EXPECT_EQ(alone(table_of({0, 1}, categorical({"x", "9"})), {}, &first).schema.info[0].categories,
            (Categories{{"9", "10", "x"}, false}));
  EXPECT_TRUE(mentions(refusal({table_of({0}, categorical({"x"}))}, {}, &first), {"another type"}));
  EXPECT_TRUE(mentions(refusal({table_of({2})}, {}, &first), {"row 0 has 2", "0 to 1"}));
}

TEST(Tables, LendTheirOrderToAModelWithoutNames) {
  const Schema old = categorical({});
  Table table = table_of({2, 0}, categorical({"z", "y", "x"}));
  table.category_sources = {{.declared = {true, true, true}, .one_list = true}};
  const TrainingData data = alone(table, {}, &old);
  EXPECT_EQ(data.schema, table.schema);
  EXPECT_EQ(values_of(data.sets[0]), (Floats{2, 0}));
  EXPECT_EQ(alone(table_of({kMissing}, table.schema), {}, &old).schema, old);
  EXPECT_TRUE(mentions(refusal({table, table_of({0}, categorical({"x"}))}, {}, &old),
                       {"no names", "'kind'"}));
}

TEST(Tables, GiveRawCodesABinUpToTheHighest) {
  run_job(2, [](Group& group) {
    ThreadPool pool(2);
    const TrainingData data =
        prepare(group, table_of(group.rank() == 0 ? Floats{0, 2} : Floats{6}, categorical({})));
    const Dataset& set = data.sets[0];
    const BinLayout layout =
        make_bin_layout(group, set, data.schema, sum_up(group, set, pool), 256, pool);
    EXPECT_EQ(layout.columns.at(0).bins, 7U);
  });
  for (const float code : {-1.0F, 0.5F, 65'535.0F}) {
    EXPECT_TRUE(mentions(refusal({table_of({0, code}, categorical({}))}), {"row 1", "0 to 65534"}));
  }
}

TEST(Tables, MeetAModelByName) {
  const Schema model{2, {"n", "kind"}, {{}, {true, {{"5", "7"}, true}}}};
  const Table table = table_of({0, 10, 1, 11}, {2, {"kind", "n"}, {{true, {{"7", "8"}}}, {}}});
  EXPECT_EQ(values_of(table.values_for(model), 2), (Floats{10, 1, 11, -1}));
  EXPECT_TRUE(
      mentions(message_of<InputError>([&] { table.values_for(model, Naming::kByPosition); }),
               {"'kind' has categories", "numbers"}));
  // Numbers in a typed column are the categories themselves, and in a bare array their codes.
  const Floats numbers = {0, 7, 0, 1};
  EXPECT_EQ(values_of(table_of(numbers, {2, {}, {{}, {}}}).values_for(model), 2),
            (Floats{0, 1, 0, -1}));
  EXPECT_EQ(values_of(table_of(numbers, {2}).values_for(model), 2), (Floats{0, -1, 0, 1}));
  EXPECT_TRUE(mentions(
      message_of<InputError>([&] { table_of(numbers, {2, {"n", "m"}}).values_for(model); }),
      {"lacks 'kind'", "has 'm'"}));
}

TEST(Tables, ThatDifferAreRefusedOnAllRanks) {
  const Table plain = table_of({1, 2});
  EXPECT_TRUE(mentions(refusal({plain, table_of({1, 2}, {2})}), {"2 features", "1 feature"}));
  EXPECT_TRUE(
      mentions(refusal({table_of({1, 2}, {2, {"a", "b"}}), {}, table_of({1, 2}, {2, {"b", "a"}})}),
               {"'a' as column 0", "'b' as column 0", "rank 2"}));
  EXPECT_TRUE(mentions(refusal({table_of({1}, {1, {"kind"}}), table_of({0}, categorical({"a"}))}),
                       {"'kind'", "categories", "numbers"}));
  EXPECT_TRUE(mentions(refusal({{}, {}}), {"no rows"}));

  Table ranked = plain;
  ranked.query_starts = {0, 2};
  ranked.outer_queries = {"7", "7"};
  EXPECT_TRUE(mentions(refusal({ranked, {}, plain}), {"has queries", "no queries"}));
  EXPECT_TRUE(mentions(refusal({ranked, {}, ranked}), {"'7' is cut", "rank 0", "rank 2"}));

  Table other = plain;
  other.base_margins = {0, 0};
  EXPECT_TRUE(mentions(refusal({plain, other}), {"base_margin"}));
  other = plain;
  other.targets = 2;
  other.labels.edit().resize(4);
  EXPECT_TRUE(mentions(refusal({plain, other}, {.several = true}), {"2 label columns"}));
  EXPECT_TRUE(
      mentions(refusal({plain, table_of({1, kInfinity})}), {"rank 1", "row 1", "infinite"}));
}

TEST(Tables, GiveEmptyWorkersTheTargetsAndQueriesOfTheOthers) {
  Table table = table_of({1, 2, 3});
  table.targets = 2;
  table.labels.edit().resize(6);
  table.query_starts = {0, 2, 2, 3};
  table.weights = {5, 6, 7};
  run_job(2, [&](Group& group) {
    const bool empty = group.rank() == 0;
    const Dataset set = prepare(group, empty ? Table{} : table, {.several = true}).sets[0];
    EXPECT_EQ(set.targets, 2U);
    EXPECT_EQ(set.query_starts, (empty ? std::vector{0U} : std::vector{0U, 2U, 3U}));
    EXPECT_EQ(set.weights.get(), (empty ? Floats{} : Floats{5, 5, 7}));
  });
}

TEST(Tables, NumberTextLabelsAlike) {
  run_job(2, [](Group& group) {
    Table table = table_of({1, 2});
    table.schema.classes = group.rank() == 0 ? Words{"b", "c"} : Words{"a", "c"};
    table.labels = Floats{0, 1};
    const TrainingData data = prepare(group, table, {.may_be_text = true});
    EXPECT_EQ(data.schema.classes, (Words{"a", "b", "c"}));
    EXPECT_EQ(data.sets[0].labels.get(), (group.rank() == 0 ? Floats{1, 2} : Floats{0, 2}));
  });
}

TEST(Tables, HaveTheirLabelsAndWeightsChecked) {
  Table table = table_of({1, 2});
  table.labels = Floats{1, 3};
  EXPECT_EQ(alone(table, {.interval = true}).sets[0].labels.get(), (Floats{1, 3, 1, 3}));
  EXPECT_TRUE(mentions(refusal({table}, {.highest = 2, .description = "small"}),
                       {"'train'", "label of row 1 is 3", "small"}));
  table.lower_bounds = {1, 2};
  table.upper_bounds = {kInfinity, 2};
  EXPECT_EQ(alone(table, {.interval = true}).sets[0].labels.get(), (Floats{1, 2, kInfinity, 2}));
  table.upper_bounds[1] = 1;
  EXPECT_TRUE(mentions(refusal({table}, {.interval = true}), {"upper bound of row 1"}));

  table.labels.edit().clear();
  EXPECT_TRUE(mentions(refusal({table}), {"no labels"}));
  EXPECT_EQ(alone(table, {.optional = true}).sets[0].labels.get(), (Floats{0, 0}));

  table = table_of({1, 2});
  table.weights = {1, -1};
  EXPECT_TRUE(mentions(refusal({table}), {"weight 1 is -1"}));
  table.weights = {1};
  EXPECT_TRUE(mentions(refusal({table}), {"weight has 1 value for 2 rows"}));
  table.weights = {1, 2};
  table.query_starts = {0, 2};
  EXPECT_TRUE(mentions(refusal({table}, {.queries = true}), {"query 0 differ"}));
  table.query_starts = {0, 3};
  EXPECT_TRUE(mentions(refusal({table}), {"groups have 3 rows"}));
}

}  // namespace
}  // namespace treering
