#include <fmt/format.h>
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "data/features/scaling.h"
#include "data/formats/cells.h"
#include "data/formats/csv_records.h"
#include "data/formats/dates.h"
#include "data/sampling/shuffle.h"
#include "data/sampling/validation_split.h"
#include "tests/support/random.h"

namespace shardwell::test {
namespace {

using data::parse_number;
using Records = std::vector<std::vector<std::string>>;

TEST(Cells, NumbersAreReadAsPeopleWriteThem) {
  const std::vector<std::pair<std::string, double>> either{{"+1", 1},
                                                           {"-2.5e2", -250},
                                                           {"1,5", 1.5},
                                                           {"0,125", 0.125},
                                                           {"1,234.5", 1234.5},
                                                           {"1.234,5", 1234.5},
                                                           {"1 234,5", 1234.5},
                                                           {"1'234'567", 1234567},
                                                           {"12,34,567", 1234567},
                                                           {"$-3", -3},
                                                           {"-$3", -3},
                                                           {"3 \u20AC", 3},
                                                           {"(4.5)", -4.5},
                                                           {"4.5-", -4.5},
                                                           {"\u22124", -4},
                                                           {"50 %", 0.5}};
  for (const auto& [text, value] : either) {
    EXPECT_EQ(parse_number(text, '.'), value) << text;
    EXPECT_EQ(parse_number(text, ','), value) << text;
  }
  EXPECT_EQ(parse_number("1,234", '.'), 1234);
  EXPECT_EQ(parse_number("1,234", ','), 1.234);
  for (const char* text :
       {"", "-", "1x", "1.2.3", "1 2", "2024-01-31", "10.0.0.1", "0x1F", "--1"}) {
    EXPECT_EQ(parse_number(text, '.'), std::nullopt) << text;
  }
}

TEST(Cells, ListsAndTextsBecomeIds) {
  const auto ids = [](auto append, std::string_view cell) {
    std::vector<std::uint64_t> all;
    append(cell, 2, all);
    return all;
  };
  const std::vector expected{data::category_id("a", 2), data::category_id("\u00E9t\u00E9", 2)};
  EXPECT_EQ(ids(data::append_items, " a ||\u00E9t\u00E9|NA|"), expected);
  EXPECT_EQ(ids(data::append_words, "A, (\u00C9te\u0301)!"), expected);
  EXPECT_THAT(ids(data::append_words, "N/A"), ::testing::IsEmpty());
}

TEST(Dates, AreReadInTheirUsualSpellings) {
  using data::DateOrder;
  constexpr double kDay = 1'714'694'400;  // Friday, 3 May 2024.
  constexpr double kAfternoon = kDay + 15 * 3600 + 4 * 60;
  const auto seconds = [](const char* text, DateOrder order = DateOrder::unknown) {
    const auto time = data::parse_time(text, order);
    return time ? time->seconds : -1;
  };
  for (const char* text : {"2024-05-03", "2024/5/3", "3.5.2024", "03.05.24", "3 May 2024",
                           "May 3rd, 2024", "03-MAY-24", "20240503", "1714694400", "1714694400000"})
    EXPECT_EQ(seconds(text), kDay) << text;
  for (const char* text :
       {"2024-05-03T15:04:00Z", "2024-05-03 15:04:00.000+02:00", "2024-05-03 15:04-0700",
        "Fri, 03 May 2024 15:04:00 GMT", "May 3 2024 3:04 PM", "Fri May 3 15:04:00 CEST 2024"})
    EXPECT_EQ(seconds(text), kAfternoon) << text;
  for (const char* text : {"03/05/2024", "2024-02-30", "1.2.10", "10.0.0.1", "May", "24:00", "3-1",
                           "a b c", "", "99999999999:00"})
    EXPECT_EQ(seconds(text), -1) << text;
  EXPECT_EQ(seconds("03/05/2024", DateOrder::day_first), kDay);
  EXPECT_EQ(seconds("5/3/24", DateOrder::month_first), kDay);
  EXPECT_EQ(seconds("13/05/2024"), kDay + 10 * 86'400);
  EXPECT_EQ(seconds("13/05/2024", DateOrder::month_first), -1);
  EXPECT_EQ(seconds("12:30 am"), 1800);
  const data::Time time = data::parse_time("1969-12-28 23:59:59.5", {}).value();
  EXPECT_EQ(std::tuple(time.weekday, time.month, time.hour), std::tuple(7U, 12U, 23U));
}

TEST(Cells, OneCategoryHasOneIdHoweverItIsComposed) {
  const auto id = [](std::string_view text) { return data::category_id(text, 3); };
  for (const char* text : {" Z\u00FCrich\t", "Zu\u0308rich", "'Z\u00FCrich'"})
    EXPECT_EQ(id(text), id("Z\u00FCrich"));
  for (std::size_t before = 0; before < 30; ++before) {
    for (std::size_t after = 0; after < 30; ++after) {
      const auto around = [&](const char* letter) {
        return std::string(before, 'a') + letter + std::string(after, 'b');
      };
      ASSERT_EQ(id(around("e\u0301")), id(around("\u00E9")));
    }
  }
  for (std::string digits = "1"; digits.size() < 20; digits += '7') {
    for (const std::string& dressed :
         {digits + ".0", digits + " ", " " + digits, "=\"" + digits + "\""})
      ASSERT_EQ(id(dressed), id(digits)) << dressed;
  }
  EXPECT_EQ(id("N/A"), id(""));
  EXPECT_NE(id("a"), id("A"));
  EXPECT_NE(id("9007199254740993"), id("9007199254740992"));
  EXPECT_NE(id("a"), data::category_id("a", 4));
}

Records split(std::string_view text, char separator = ',') {
  data::CsvRecords reader(data::LineReader(text), separator);
  Records records;
  for (data::Record record; reader.next(record);)
    records.emplace_back(record.cells.begin(), record.cells.end());
  return records;
}

TEST(CsvRecords, ReadsBackWhateverIsWritten) {
  Random random(2);
  for (int round = 0; round < 2000; ++round) {
    const std::string line_end = std::array{"\n", "\r\n", "\r"}.at(random.below(3));
    Records records(random.between(1, 8), std::vector<std::string>(random.between(2, 6)));
    std::string text;
    for (auto& record : records) {
      record.resize(record.size() + (random.one_in(4) ? 1 : 0));
      for (std::string& field : record) {
        for (auto size = random.below(random.one_in(9) ? 150 : 5); size > 0; --size)
          field += "abc ,\"\n"[random.below(7)];
        const bool quotes = random.one_in(3) || field.find_first_of(",\"\n") != std::string::npos;
        text += quotes ? "\"" : "";
        for (const char c : field) text += c == '\n' ? line_end : std::string(c == '"' ? 2 : 1, c);
        text += std::string(quotes ? "\"" : "") + (&field == &record.back() ? line_end : ",");
      }
    }
    ASSERT_EQ(split(text), records) << text;
  }
}

TEST(CsvRecords, TakesWhatPeopleMakeOfTheRules) {
  EXPECT_EQ(split(R"(a, "b,c" ,5" disk)"), (Records{{"a", "b,c", "5\" disk"}}));
  EXPECT_EQ(split(R"("say \"hi\"","C:\")"), (Records{{"say \"hi\"", "C:\\"}}));
  EXPECT_EQ(split("  1  2 \"3 4\" \n", ' '), (Records{{"1", "2", "3 4"}}));
  EXPECT_THROW(split("a,\"b\nc"), data::BadRow);
  EXPECT_THROW(split("\"a\"b,c"), data::BadRow);
}

TEST(Scale, StandardisesAndTamesOnlyHeavyTails) {
  Random random(3);
  std::vector<float> even = random.floats(5000);
  std::vector<float> heavy = even;
  std::vector<float> rare_ones(5000);
  for (float& value : even) value = 1000 + 50 * value;
  for (float& value : heavy) value = 1 / (value * value + 1e-9F);
  std::fill_n(rare_ones.begin(), 100, 1);
  for (const auto& values : {even, heavy, rare_ones}) {
    const data::FeatureScale scale = data::fit_scale({values.begin(), values.end()});
    EXPECT_EQ(scale.unit > 0, values == heavy);
    double sum = 0;
    double squares = 0;
    for (const float value : values) {
      sum += static_cast<double>(scale(value));
      squares += std::pow(scale(value), 2);
    }
    EXPECT_NEAR(sum / 5000, 0, 0.01);
    EXPECT_NEAR(squares / 5000, 1, 0.02);
  }
  const data::FeatureScale constant = data::fit_scale({7, 7, data::kMissing});
  EXPECT_TRUE(constant.flags_missing);
  EXPECT_EQ(std::tuple(constant(7.0), constant(data::kMissing), constant(1e30F)),
            std::tuple(0, 0, 10));
}

TEST(SampleOrder, EachPassIsANewPermutationThatStaysNearInLargeData) {
  for (const std::uint64_t size : {1U, 2U, 3U, 17U, 4097U, 2'100'001U}) {
    const data::SampleOrder order(size, 5);
    std::vector<bool> seen(size);
    std::uint64_t unmoved = 0;
    for (std::uint64_t at = 0; at < size; ++at) {
      seen.at(order.at(size + at)) = true;
      unmoved += at < 1000 && order.at(at) == order.at(size + at) ? 1U : 0U;
    }
    EXPECT_EQ(std::ranges::count(seen, false), 0);
    EXPECT_LT(unmoved, 10U);
  }
  const data::SampleOrder huge(10'000'000'000, 5);
  std::set<std::uint64_t> blocks;
  for (std::uint64_t at = 0; at < 100'000; ++at) blocks.insert(huge.at(at) / 1024);
  EXPECT_THAT(blocks.size(), ::testing::AllOf(::testing::Gt(1000), ::testing::Le(1024)));
}

TEST(Split, EveryRowIsOnExactlyOneSide) {
  for (std::uint64_t rows = 2; rows < 60; ++rows) {
    for (std::uint64_t held = 1; held < rows; ++held) {
      const data::ValidationSplit split(rows, held, 1);
      std::vector<int> seen(rows);
      for (std::uint64_t i = 0; i < held; ++i) ++seen.at(split.held_row(i));
      for (std::uint64_t i = 0; i < rows - held; ++i) ++seen.at(split.kept_row(i));
      ASSERT_THAT(seen, ::testing::Each(1)) << held << " of " << rows;
    }
  }
}

}  // namespace
}  // namespace shardwell::test
