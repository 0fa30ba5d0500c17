// k-means on Rabit's API. This kills rank 1 in its third iteration, and prints the same centres:
//   dmlc-submit --cluster=local --num-workers=4 treering-example-kmeans mock=1,2,0,0

#include <rabit/rabit.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace {

constexpr std::size_t kClusters = 3;
constexpr std::size_t kPointsPerWorker = 20000;
constexpr int kIterations = 8;

using Point = std::array<double, 2>;

struct Model : rabit::Serializable {
  std::array<Point, kClusters> centres{};

  void Load(rabit::Stream* in) override { in->Read(centres.data(), sizeof(centres)); }
  void Save(rabit::Stream* out) const override { out->Write(centres.data(), sizeof(centres)); }

  std::size_t nearest(const Point& point) const {
    const auto distance = [&](const Point& centre) {
      return std::hypot(point[0] - centre[0], point[1] - centre[1]);
    };
    std::size_t best = 0;
    for (std::size_t k = 1; k < kClusters; ++k) {
      if (distance(centres[k]) < distance(centres[best])) best = k;
    }
    return best;
  }
};

// Around (0, 0), (10, 5) and (20, 10). A restarted worker must get the same points again.
std::vector<Point> read_points(int rank) {
  std::mt19937 random(static_cast<unsigned>(rank));
  std::normal_distribution<double> noise;
  std::vector<Point> points(kPointsPerWorker);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const auto k = static_cast<double>(i % kClusters);
    points[i] = {10 * k + noise(random), 5 * k + noise(random)};
  }
  return points;
}

}  // namespace

int main(int argc, char** argv) {
  rabit::Init(argc, argv);
  const std::vector<Point> points = read_points(rabit::GetRank());

  Model model;
  int iteration = rabit::LoadCheckPoint(&model);
  if (iteration == 0) {
    std::copy_n(points.begin(), kClusters, model.centres.begin());
    rabit::Broadcast(model.centres.data(), sizeof(model.centres), 0);
  }
  for (; iteration < kIterations; ++iteration) {
    std::array<double, 3 * kClusters> sums{};  // x, y and the count
    // The work is in a function, so that a replay can skip it.
    rabit::Allreduce<rabit::op::Sum>(sums.data(), sums.size(), [&] {
      for (const Point& point : points) {
        double* const sum = &sums[3 * model.nearest(point)];
        sum[0] += point[0];
        sum[1] += point[1];
        sum[2] += 1;
      }
    });
    for (std::size_t k = 0; k < kClusters; ++k) {
      const double* const sum = &sums[3 * k];
      if (sum[2] > 0) model.centres[k] = {sum[0] / sum[2], sum[1] / sum[2]};
    }
    rabit::CheckPoint(&model);
  }

  if (rabit::GetRank() == 0) {
    for (const Point& centre : model.centres) {
      rabit::TrackerPrintf("centre %.17g %.17g\n", centre[0], centre[1]);
    }
  }
  rabit::Finalize();
}
