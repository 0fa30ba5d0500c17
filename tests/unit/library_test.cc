// The public C++ API for training.

#include <atomic>
#include <cmath>
#include <csignal>
#include <numeric>
#include <thread>
#include <utility>

#include "base/hash.h"
#include "io/file.h"
#include "support.h"
#include "treering/learner.h"

namespace treering {
namespace {

struct Data {
  std::vector<float> values;  // a number, and a code for "a", "b" or "c"
  std::vector<float> labels;  // two in each row

  Data() {
    for (int row = 0; row < 600; ++row) {
      const auto x = static_cast<float>(row * 37 % 101);
      values.insert(values.end(), {x, static_cast<float>(row % 3)});
      labels.insert(labels.end(), {std::sin(x / 9), row % 3 == 1 ? 5.0F : 0.0F});
    }
  }

  Matrix rows(std::size_t begin = 0, std::size_t end = 600) const {
    return Matrix::dense(std::span(values).subspan(2 * begin, 2 * (end - begin)), 2)
        .set_labels(std::span(labels).subspan(2 * begin, 2 * (end - begin)), 2)
        .set_categories(1, {"a", "b", "c"});
  }
};

TEST(Library, AMatrixHoldsWhatItWasGiven) {
  Data data;
  std::vector<std::uint64_t> starts(601);
  std::vector<std::uint32_t> features(1200);
  for (std::size_t row = 0; row < starts.size(); ++row) starts[row] = 2 * row;
  for (std::size_t i = 1; i < features.size(); i += 2) features[i] = 1;
  const Matrix dense = data.rows();
  const Matrix sparse = Matrix::sparse(starts, features, data.values, 2)
                            .set_labels(data.labels, 2)
                            .set_categories(1, {"a", "b", "c"});
  std::ranges::fill(data.values, 0);
  std::ranges::fill(starts, UINT32_MAX);
  std::ranges::fill(features, UINT32_MAX);
  const std::string expected = train({}, Data().rows()).to_json();
  EXPECT_EQ(train({}, dense).to_json(), expected);
  EXPECT_EQ(train({}, sparse).to_json(), expected);
}

TEST(Library, KeepsDeclaredCodesAndGivesContributionsInTheCallersOrder) {
  const Data data;
  const Matrix rows = data.rows().set_names({"x", "kind"}).set_categories(1, {"c", "b", "a", "z"});
  const Booster model = train({}, rows);
  const std::vector<float> codes = {5, 0};
  const Matrix named = Matrix::dense(codes, 2).set_categories(1, {" b"});
  EXPECT_EQ(model.predict(Matrix::dense(data.values, 2)), model.predict(rows));

  const std::vector<float> turned = {0, 5};
  const Predicting shap{Predicting::What::kContributions};
  std::vector<float> expected = model.predict(named, shap);
  EXPECT_GT(expected[4], 1);  // "b" raises the second output
  std::swap(expected[0], expected[1]);
  std::swap(expected[3], expected[4]);
  EXPECT_EQ(model.predict(
                Matrix::dense(turned, 2).set_names({"kind", "x"}).set_categories(0, {"b"}), shap),
            expected);
}

TEST(Library, PredictsRowByRowAndMatchesCategoriesByName) {
  const Data data;
  const Booster model = Booster::from_bytes(train({{"eta", "1"}}, data.rows()).to_json());
  const std::vector<float> values = model.predict(data.rows());
  for (std::size_t i = 0; i < values.size(); ++i) ASSERT_NEAR(values[i], data.labels[i], 0.05);
  const std::vector<std::uint64_t> starts = {0, 1};
  const std::vector<std::uint32_t> features = {1};
  const std::vector<float> code = {0};
  EXPECT_NEAR(model.predict(Matrix::sparse(starts, features, code, 2).set_categories(1, {"b"}))[1],
              5, 0.01);

  const std::vector<float> shares =
      model.predict(data.rows(0, 1), {Predicting::What::kContributions});
  EXPECT_NEAR(std::accumulate(shares.begin(), shares.begin() + 3, 0.0), values[0], 1e-5);
  EXPECT_EQ(model.predict(data.rows(0, 1), {Predicting::What::kLeaves, 0, 3}).size(), 6U);
  EXPECT_GT(model.importance("total_gain")[1], model.importance("total_gain")[0]);
}

TEST(Library, WorkersWithTheirOwnObjectiveAndMetricGiveTheBuiltInModel) {
  const Data data;
  const Parameters parameters = {{"base_score", "0.5"}, {"subsample", "0.7"}};
  const Booster expected = train(parameters, data.rows(), {.rounds = 5});
  with_tracker({.workers = 3}, [&](const JobConfig& config) {
    Communicator job(config);
    const std::size_t begin = std::vector<std::size_t>{0, 0, 100}[job.rank()];
    const Matrix rows = data.rows(begin, std::vector<std::size_t>{0, 100, 600}[job.rank()]);
    Training training{.rounds = 9,
                      .validation = {{"all", rows}},
                      .start = train(job, parameters, rows, {.rounds = 2})};
    training.objective = [&](auto margins, auto gradients, auto hessians) {
      for (std::size_t i = 0; i < margins.size(); ++i)
        gradients[i] = margins[i] - data.labels[2 * begin + i];
      std::ranges::fill(hessians, 1.0F);
    };
    training.metric = {"same", [&](auto, auto labels, auto, auto) {
                         return std::ranges::equal(labels, data.labels) ? 1.0 : 0.0;
                       }};
    training.after_round = [&](std::size_t round, std::span<const Training::Score> scores) {
      EXPECT_EQ(scores.back().value, 1);
      return round == 4 && job.rank() == 1;
    };
    EXPECT_EQ(train(job, parameters, rows, training).to_json(), expected.to_json());
    job.finalize();
  });
}

TEST(Library, ALoopOfWorkersGivesTheModelAndScoresOfTrain) {
  const Data data;
  const Parameters parameters = {{"base_score", "0.5"}, {"subsample", "0.7"}};
  std::vector<double> scores;
  const Booster expected = train(parameters, data.rows(),
                                 {.rounds = 6,
                                  .validation = {{"all", data.rows()}},
                                  .after_round = [&](std::size_t, auto found) {
                                    scores.push_back(found[0].value);
                                    return false;
                                  }});
  with_tracker({.workers = 3}, [&](const JobConfig& config) {
    Communicator job(config);
    const std::size_t begin = std::vector<std::size_t>{0, 0, 100}[job.rank()];
    const Matrix rows = data.rows(begin, std::vector<std::size_t>{0, 100, 600}[job.rank()]);
    Learner learner(job, parameters);
    for (std::size_t round = 0; round < 6; ++round) {
      std::vector<float> gradients = learner.margins(rows);
      for (std::size_t i = 0; i < gradients.size(); ++i) gradients[i] -= data.labels[2 * begin + i];
      if (round % 3 == 2) {
        learner.update(rows);
      } else {
        learner.boost(rows, gradients, std::vector(gradients.size(), 1.0F));
      }
      EXPECT_EQ(learner.evaluate({{"all", rows}}).at(0).value, scores[round]);
      EXPECT_EQ(learner.predict(rows), expected.predict(rows, {.end_round = round + 1}));
    }
    EXPECT_EQ(learner.booster().to_json(), expected.to_json());
    job.finalize();
  });
}

TEST(Library, ALearnerFollowsChangesAndLeavesItsBoostersAlone) {
  const Data data;
  Matrix rows = data.rows();
  const Booster start = train({}, rows, {.rounds = 2});
  Learner learner({}, start);
  learner.update(rows);
  const Booster third = learner.booster();
  learner.update(rows);
  EXPECT_EQ(learner.predict(rows), train({}, rows, {.rounds = 4}).predict(rows));
  EXPECT_EQ(third.predict(rows), train({}, rows, {.rounds = 3}).predict(rows));
  EXPECT_EQ(start.rounds(), 2U);

  rows.set_base_margins(std::vector(1200, 1.0F), 2);
  learner.set_parameters({{"max_depth", "2"}});
  const Booster expected =
      train({{"max_depth", "2"}}, rows, {.rounds = 1, .start = learner.booster()});
  EXPECT_TRUE(mentions(message_of<InputError>([&] { learner.boost(rows, data.labels, {}); }),
                       {"0 hessians", "1200"}));
  learner.update(rows);
  EXPECT_EQ(learner.booster().to_json(), expected.to_json());
  EXPECT_EQ(learner.predict(rows), expected.predict(rows));
}

TEST(Library, StopsEarly) {
  const Data data;
  const Booster model =
      train({{"eta", "0"}}, data.rows(), {.validation = {{"v", data.rows()}}, .early_stopping = 3});
  EXPECT_EQ(model.rounds(), 4U);
  EXPECT_EQ(model.attributes().at("best_iteration"), "0");
}

TEST(Library, ResumesFromAFolderOnOtherWorkers) {
  const Data data;
  const Parameters parameters = {{"subsample", "0.5"}, {"eta", "1"}};
  const TemporaryFolder folder;
  const auto training_on = [&](std::size_t begin, std::size_t end) {
    return Training{
        .rounds = 200, .validation = {{"v", data.rows(begin, end)}}, .early_stopping = 4};
  };
  const Booster expected = train(parameters, data.rows(), training_on(0, 600));
  ASSERT_GT(expected.rounds(), 5U);
  ASSERT_LT(expected.rounds(), 200U);

  // The first run fails after the best round, but before the training would have stopped.
  const std::size_t saved = expected.rounds() - 2;
  Training failing = training_on(0, 600);
  failing.checkpoint_dir = folder.path("saved");
  failing.after_round = [&](std::size_t round, auto /*scores*/) {
    return round + 1 < saved ? false : throw std::domain_error("lost");
  };
  EXPECT_THROW(train(parameters, data.rows(), failing), std::domain_error);

  with_tracker({.workers = 2}, [&](const JobConfig& config) {
    Communicator job(config);
    const auto [begin, end] = std::pair(job.rank() * 300, job.rank() * 300 + 300);
    Training resuming = training_on(begin, end);
    resuming.checkpoint_dir = folder.path("saved");
    resuming.report = folder.path("run.json");
    resuming.trace = folder.path("trace.json");
    std::size_t next = 0;
    resuming.after_round = [&](std::size_t round, auto /*scores*/) { return round != next++; };
    EXPECT_EQ(train(job, parameters, data.rows(begin, end), resuming).to_json(),
              expected.to_json());
    EXPECT_EQ(next, expected.rounds());
    job.finalize();
  });
  EXPECT_TRUE(mentions(read_file(folder.path("run.json"), 1U << 20),
                       {"\"resumed_from\": " + std::to_string(saved), "\"workers\": 2",
                        sha256_hex(expected.to_json())}));
  EXPECT_TRUE(mentions(read_file(folder.path("trace.json"), 1U << 20), {"\"histograms\""}));
}

TEST(Library, AStoredRoundCanEndTheTraining) {
  const Data data;
  const TemporaryFolder folder;
  Training training{.rounds = 8, .checkpoint_dir = folder.path()};
  train({}, data.rows(), training);
  training.after_round = [](std::size_t round, auto /*scores*/) { return round == 2; };
  EXPECT_EQ(train({}, data.rows(), training).to_json(),
            train({}, data.rows(), {.rounds = 3}).to_json());
}

// In a child process, which the signal ends.
TEST(LibraryDeathTest, SigtermSavesTheFinishedRounds) {
  const Data data;
  const TemporaryFolder folder;
  Training training{.rounds = 20, .checkpoint_dir = folder.path("saved")};
  training.after_round = [](std::size_t round, auto /*scores*/) {
    if (round == 11 && std::raise(SIGTERM) == 0)
      std::this_thread::sleep_for(std::chrono::minutes(1));
    return false;
  };
  EXPECT_EXIT(train({}, data.rows(), training), testing::ExitedWithCode(128 + SIGTERM), "");
  training.after_round = nullptr;
  training.report = folder.path("run.json");
  train({}, data.rows(), training);
  EXPECT_TRUE(mentions(read_file(training.report, 1U << 20), {"\"resumed_from\": 12"}));
}

TEST(Library, AProgramKeepsItsOwnSignalHandler) {
  static std::atomic<int> signals = 0;
  const auto count = +[](int /*signal*/) { ++signals; };
  const auto before = std::signal(SIGTERM, count);
  const Data data;
  const TemporaryFolder folder;
  Training training{.rounds = 3, .checkpoint_dir = folder.path()};
  training.after_round = [](std::size_t round, auto /*scores*/) {
    EXPECT_EQ(std::raise(SIGTERM), 0);
    while (std::cmp_less_equal(signals.load(), round)) std::this_thread::yield();
    return false;
  };
  EXPECT_EQ(train({}, data.rows(), training).rounds(), 3U);
  EXPECT_EQ(signals, 3);
  EXPECT_EQ(std::signal(SIGTERM, before), count);
}

TEST(Library, AModelAsksForItsTimesAndBaseMargins) {
  const Data data;
  const auto dated = [&] { return data.rows().set_times(0, Matrix::Seconds::kSince1970); };
  const Matrix whole = dated().set_base_margins(data.labels, 2);
  const Booster model = Booster::from_bytes(train({}, whole, {.rounds = 1}).to_json());
  EXPECT_EQ(model.predict(whole), data.labels);
  EXPECT_TRUE(mentions(message_of<InputError>([&] { model.predict(dated()); }), {"base_margin"}));
  EXPECT_TRUE(mentions(message_of<InputError>([&] { model.predict(data.rows()); }), {"dates"}));
}

TEST(Library, RefusesWhatDoesNotFit) {
  const Data data;
  const auto refusal = [](auto action) { return message_of<InputError>(action); };
  const std::vector<std::uint64_t> starts = {0, 2};
  const std::vector<std::uint32_t> twice = {1, 1};
  EXPECT_TRUE(mentions(refusal([&] { Matrix::dense(data.values, 7); }), {"1,200 values"}));
  EXPECT_TRUE(
      mentions(refusal([&] { Matrix::sparse(starts, twice, std::span(data.values).first(2), 2); }),
               {"twice"}));
  EXPECT_TRUE(mentions(refusal([&] { data.rows().set_labels(data.labels); }),
                       {"1,200 labels for 600 rows"}));
  EXPECT_TRUE(mentions(refusal([&] { data.rows().set_queries(twice); }), {"queries have 2 rows"}));
  EXPECT_TRUE(
      mentions(refusal([&] { train({}, data.rows().set_categories(1, {"a"})); }), {"categor"}));
  EXPECT_TRUE(mentions(refusal([&] { train({}, data.rows(), {.early_stopping = 1}); }),
                       {"validation set"}));
}

}  // namespace
}  // namespace treering
