#pragma once

// A classifier's results, from a model's scores in a GPU's memory. The scores are contiguous
// float32, with a row for each row. As in device_array.h, the work is done when a function returns.

#include "gpu/device_array.h"
#include "model/objective.h"

namespace treering::gpu {

// The scores after `link`. Scores of one dimension are the chances of "yes", and give two columns:
// for "no" and for "yes".
DeviceArray class_probabilities(const DeviceArray& scores, LinkFunction link);

// For each row, the one of `classes` that scores highest.
DeviceArray likeliest_classes(const DeviceArray& scores, const DeviceArray& classes);

// For each score, the second of two `classes` if it is above the threshold, and else the first.
DeviceArray classes_by_threshold(const DeviceArray& scores, float threshold,
                                 const DeviceArray& classes);

}  // namespace treering::gpu
