#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "treering/matrix.h"

namespace treering {

struct Model;
struct ServedModel;

// What `Booster::predict` gives for each row.
struct Predicting {
  enum class What : std::uint8_t {
    kValues,
    kMargins,
    kLeaves,         // one for each tree
    kContributions,  // exact SHAP values: for each output, each column's and then the bias
  };

  What what = What::kValues;
  std::size_t first_round = 0;
  std::size_t end_round = 0;  // 0 for the model's
  std::size_t threads = 0;    // 0 for all cores
  std::string device = "cpu";
};

// A trained model. It never changes, so copies are cheap and threads may share it.
class Booster {
 public:
  // XGBoost's JSON or UBJSON.
  static Booster load(const std::string& path);
  static Booster from_bytes(std::string_view bytes);
  explicit Booster(std::shared_ptr<const Model> model);

  // As UBJSON if the name ends in .ubj. The file appears whole or not at all.
  void save(const std::string& path) const;
  std::string to_json() const;

  std::size_t rounds() const;
  std::size_t features() const;
  std::size_t outputs() const;
  // After early stopping, they have best_iteration and best_score.
  std::map<std::string, std::string> attributes() const;

  // Row by row.
  std::vector<float> predict(const Matrix& rows, const Predicting& options = {}) const;

  // For each feature. The kind is weight, gain, cover, total_gain or total_cover.
  std::vector<float> importance(std::string_view kind) const;

  // For the library's own use.
  explicit Booster(const ServedModel& served);
  const std::shared_ptr<const Model>& model() const { return model_; }

 private:
  std::shared_ptr<const Model> model_;
  std::shared_ptr<const ServedModel> served_;
};

}  // namespace treering
