// Data-parallel logistic regression on treering's own API. Kill any worker, and the weights stay
// the same:
//   treering run -np 4 -- treering-example-logistic-regression

#include <dmlc/io.h>
#include <treering/collective.h>

#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr std::size_t kFeatures = 3;
constexpr std::size_t kRowsPerWorker = 20'000;
constexpr std::uint64_t kSteps = 200;
constexpr double kRate = 2;

using Vector = std::array<double, kFeatures>;

struct Row {
  Vector x;
  double label;
};

struct Model : dmlc::Serializable {
  Vector weights{};

  void Load(dmlc::Stream* in) override { in->Read(weights.data(), sizeof(weights)); }
  void Save(dmlc::Stream* out) const override { out->Write(weights.data(), sizeof(weights)); }
};

double probability(const Vector& weights, const Vector& x) {
  return 1 / (1 + std::exp(-std::inner_product(x.begin(), x.end(), weights.begin(), 0.0)));
}

// The true weights are 1, -2 and 0.5. A restarted worker must get the same rows again.
std::vector<Row> read_rows(std::size_t rank) {
  std::mt19937_64 random(rank);
  std::vector<Row> rows(kRowsPerWorker);
  for (auto& [x, label] : rows) {
    for (double& value : x) value = std::normal_distribution<double>()(random);
    label = std::bernoulli_distribution(probability({1, -2, 0.5}, x))(random) ? 1 : 0;
  }
  return rows;
}

void train(treering::Communicator& job) {
  const std::vector<Row> rows = read_rows(job.rank());
  // A set-up call: its result is kept for any worker that is restarted.
  std::array count = {static_cast<double>(rows.size())};
  job.allreduce(count, treering::sum_of<double>());

  Model model;
  for (std::uint64_t step = job.load_checkpoint(&model); step < kSteps; ++step) {
    Vector gradient{};
    job.allreduce(gradient, treering::sum_of<double>(), [&] {
      for (const auto& [x, label] : rows) {
        const double error = probability(model.weights, x) - label;
        for (std::size_t i = 0; i < kFeatures; ++i) gradient[i] += error * x[i];
      }
    });
    for (std::size_t i = 0; i < kFeatures; ++i) model.weights[i] -= kRate * gradient[i] / count[0];
    job.checkpoint(&model);
  }

  std::string line = "weights";
  for (const double weight : model.weights) line += " " + std::to_string(weight);
  if (job.rank() == 0) job.print(line + "\n");
}

}  // namespace

int main() { return treering::run_worker(train); }
