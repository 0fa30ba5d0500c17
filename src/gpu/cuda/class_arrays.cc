#include "gpu/class_arrays.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "gpu/cuda/array_pass.h"
#include "gpu/kernels/classes.h"

namespace treering::gpu {
namespace {

ScoreRows rows_of(const DeviceArray& scores) {
  if (scores.type != NumberType::kFloat32 || scores.shape.size() > 2 || !scores.contiguous())
    fail("the scores are not contiguous rows of float32");
  return {static_cast<const float*>(scores.data), scores.rows(), scores.columns()};
}

DeviceArray pick(int device, const ScoreRows& scores, float threshold, const DeviceArray& classes,
                 const std::vector<std::size_t>& shape) {
  if (classes.device != device || !classes.contiguous() ||
      classes.size() < std::max<std::size_t>(scores.width, 2)) {
    fail("the classes do not fit the scores");
  }
  const ArrayPass pass(device);
  DeviceArray out = allocate_array(device, classes.type, shape);
  pick_classes(pass.stream(), scores, threshold, classes.data, bytes_of(classes.type), out.data);
  pass.finish();
  return out;
}

}  // namespace

DeviceArray class_probabilities(const DeviceArray& scores, LinkFunction link) {
  const ScoreRows rows = rows_of(scores);
  const bool flat = scores.shape.size() < 2;
  const ArrayPass pass(scores.device);
  DeviceArray out =
      allocate_array(scores.device, NumberType::kFloat32, {rows.rows, flat ? 2 : rows.width});
  link_rows(pass.stream(), rows, link, flat, static_cast<float*>(out.data));
  pass.finish();
  return out;
}

DeviceArray likeliest_classes(const DeviceArray& scores, const DeviceArray& classes) {
  return pick(scores.device, rows_of(scores), std::numeric_limits<float>::infinity(), classes,
              {scores.rows()});
}

DeviceArray classes_by_threshold(const DeviceArray& scores, float threshold,
                                 const DeviceArray& classes) {
  return pick(scores.device, {rows_of(scores).values, scores.size()}, threshold, classes,
              scores.shape);
}

}  // namespace treering::gpu
