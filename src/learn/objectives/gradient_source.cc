#include "learn/objectives/gradient_source.h"

#include <array>
#include <cmath>

#include "learn/objectives/queries.h"
#include "learn/objectives/spreads.h"
#include "learn/tree/sampling.h"

namespace treering {

double scale_of_queries(const Params& params, const Dataset& data, Group& group) {
  if (!is_ranking(params.objective)) return 1;
  std::array<ExactSum, 2> sums;
  for (std::size_t query = 0; query < query_count(data); ++query) {
    if (rows_of_query(data, query).size() == 0) continue;
    const float weight = data.weight(data.query_starts[query]);
    sums[0].add(weight > 0 ? 1 : 0);
    sums[1].add(weight);
  }
  for (ExactSum& sum : sums) sum.carry();
  group.allreduce(sums, sum_of<ExactSum>());
  return sums[0].value() == 0 ? 0 : sums[0].value() / sums[1].value();
}

GradientInputs gradient_inputs(const GradientRequest& request, Device& device, Group& group) {
  if (request.query_scale == 0) {
    refuse("{} needs queries\n  next: give --group, or qid: in libsvm; in a program, group or qid",
           name_of(request.params.objective));
  }
  return {spreads_of_round(group, request.params, request.label_spreads, device, request.totals),
          request.query_scale, random_key(request.params.seed, request.round, Purpose::kPairs)};
}

GradientPair largest_magnitudes(std::span<const GradientPair> pairs) {
  std::int32_t gradient = 0;
  std::int32_t hessian = 0;
  for (const GradientPair pair : pairs) {
    gradient = larger(gradient, magnitude_bits(pair.gradient));
    hessian = larger(hessian, magnitude_bits(pair.hessian));
  }
  return {from_magnitude_bits(gradient), from_magnitude_bits(hessian)};
}

std::vector<GradientPair> start_round(const GradientRequest& request, Device& device,
                                      Group& group) {
  if (!request.params.custom_objective)
    return device.compute_gradients(gradient_inputs(request, device, group), group);
  std::vector<GradientPair> largest(request.outputs);
  if (request.data.rows() > 0)
    largest = device.take_gradients(request.custom(device.training_margins(), request.outputs));
  group.allreduce(largest, max_of<float>());
  return largest;
}

}  // namespace treering
