#include "formats/cells/cells.h"

#include <random>

#include "formats/cells/dates.h"
#include "formats/csv/fields.h"
#include "support.h"

namespace treering {
namespace {

using Fields = std::vector<std::string>;

TEST(Fields, LoseTheirQuotesAndSpaces) {
  EXPECT_EQ(split_fields(R"( a b , "c, ""d""" ,,5" pipe,)"),
            (Fields{"a b", R"(c, "d")", "", "5\" pipe", ""}));
  EXPECT_EQ(split_fields("\t x\t", {'\t'}), (Fields{"", "x", ""}));
  EXPECT_EQ(split_fields("  a \t\"b c\"  d ", {.separator = ' ', .aligned = true}),
            (Fields{"a", "b c", "d"}));
  EXPECT_EQ(split_fields(R"("a\"b\\","c\d")", {.quoting = Quoting::kBackslash}),
            (Fields{R"(a"b\)", R"(c\d)"}));
  EXPECT_EQ(FieldReader("\"open", {}).next(), std::nullopt);
}

TEST(Cells, AreNarrowedByWayOfDouble) {
  float value = 0;
  // Read straight into a float, this would round up.
  EXPECT_EQ(classify("1.00000005960464478", value), CellKind::kNumber);
  EXPECT_EQ(value, 1.0F);
  classify("-0.0", value);
  EXPECT_FALSE(std::signbit(value));
  EXPECT_EQ(classify("1e39", value), CellKind::kOtherNumber);
}

TEST(Cells, AreReadAlikeTheQuickWayAndTheFullWay) {
  std::mt19937 random(1);
  std::size_t quick = 0;
  for (int i = 0; i < 300'000; ++i) {
    const std::string_view letters = i % 2 == 0 ? "0123456789" : "00123456789.,-+eE /:\xb0\xff";
    std::string text = random() % 2 == 0 ? "-" : "";
    for (const char after : {'.', ',', ' '}) {
      for (std::size_t n = random() % 12; n > 0; --n) text += letters[random() % letters.size()];
      text += after;
    }
    text.resize(std::min<std::size_t>(text.size(), random() % 50));
    const std::vector<char> exact(text.begin(), text.end());  // so that a sanitizer sees its end
    const char* const end = exact.data() + exact.size();
    const char point = i % 5 == 0 ? ',' : '.';
    double ours = 0;
    double full = 0;
    const char* const stop = scan_decimal(exact.data(), end, ours, point);
    if (stop == nullptr) continue;
    ++quick;
    ASSERT_EQ(stop, scan_any_number(exact.data(), end, full, point)) << text;
    ASSERT_EQ(std::bit_cast<std::uint64_t>(ours), std::bit_cast<std::uint64_t>(full)) << text;
  }
  EXPECT_GT(quick, 100'000U);
}

void expect_kind(CellKind kind, std::initializer_list<const char*> cells) {
  float value = 0;
  for (const char* cell : cells) EXPECT_EQ(classify(cell, value), kind) << cell;
}

TEST(Cells, OtherSpellingsOfNumbersAndDatesAreNotWords) {
  expect_kind(CellKind::kOtherNumber,
              {"1,5",          "-1,234.5",     "$-3",       "-$3",     "45 %",
               "3€",           "($3.50)",      "3.5-",      "−3.5",    "1 234",
               "1\u00A0234,5", "1'234",        "1.234.567", "'7'",     "12’234.50",
               "12 234,00 kr", "R$ 11.234,00", "11,50 EUR", "1.1D+00", "np.float64(11.5)",
               "#DIV/0!"});
  expect_kind(CellKind::kOtherDate, {"3/9/24",
                                     "03/09/2024 2:05 PM",
                                     "9.3.2024",
                                     "09.03.24",
                                     "2024/03/09",
                                     "09-03-2024",
                                     "9 Mar 2024",
                                     "March 9th, 2024",
                                     "09-Mar-24",
                                     "Dec-2011",
                                     "2:05 pm",
                                     "25:30",
                                     "Sat, 09 Mar 2024 14:05:00 GMT",
                                     "2024-02-30",
                                     "2024-3-9",
                                     "Sat Mar 9 14:05:00 2024",
                                     "03-Feb-24 12.11.00.000000 AM",
                                     "2024-02-03-00.11.00.000000",
                                     "20240203T001100Z",
                                     "2024-W05",
                                     "2024Q1",
                                     "2024-02-03 00",
                                     "20240203 00:11",
                                     "02-2024",
                                     "2024_02_03",
                                     "2024年02月03日",
                                     "Tues, 3 SEPT 2024",
                                     "2:05\u202Fpm"});
  expect_kind(CellKind::kWord, {"+-1",           "$$",
                                "18-24",         "65+",
                                "1.2.3",         "10.0.0.1",
                                "May",           "16:9",
                                "town 12",       "1/2",
                                "A-12-34",       "2 weeks",
                                "50-2000",       "1000-2000",
                                "555-1234",      "Q1",
                                "2024-02-03-A",  "12 Main St",
                                "EUR",           "20Ft",
                                "CAD1",          "3 Series 2020",
                                "3 Marina 2020", "2012 Ford F-150"});
}

TEST(Dates, AreSecondsSince1970) {
  EXPECT_EQ(iso_seconds("1969-12-31"), -86400);
  EXPECT_EQ(iso_seconds("2000-03"), 951868800);
  EXPECT_EQ(iso_seconds("2000-02-29T23:00:01.5-01:00"), 951868801.5);
  EXPECT_EQ(iso_seconds("9:05"), 32700);
  EXPECT_EQ(iso_seconds("1900-02-29"), std::nullopt);
}

}  // namespace
}  // namespace treering
