#pragma once

// Parameters as the user gave them: names and values as text, which are checked when they are used.

#include <initializer_list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "learn/params/parameter.h"
#include "model/model.h"

namespace treering {

// Where a parameter occurs twice, under any of its names, the later value counts. Metrics add up.
using ParameterList = std::vector<std::pair<std::string, std::string>>;

// Reads and checks the parameters. If `start` is given, it supplies the objective and its settings
// where the list has none. Unless some set is `scored`, there are no metrics, so that no metric can
// refuse the labels.
Params read_params(const ParameterList& list, const Model* start, bool custom_objective,
                   bool scored);

// Reads the parameters of some scopes, and ignores all others, even unknown ones.
Params read_scopes(const ParameterList& list, std::initializer_list<Scope> scopes);

// Whether the list has a parameter that a trained model holds itself.
bool changes_a_model(const ParameterList& list);

// Refuses an objective under which the model's margins would no longer be the same.
void check_objective_fits(const Model& model, Objective objective);

// Gives a trained model the list's objective and base score, which changes its predictions but not
// its trees. If either is refused, the model stays as it was.
void set_model_params(Model& model, const ParameterList& list);

// Whether two lists are the same apart from the learning rate.
bool differ_only_in_eta(ParameterList a, ParameterList b);

// The parameters of a booster, which build up over its life.
struct GivenParams {
  void add(const ParameterList& more);
  void erase(const std::string& name);

  // The list for a training on rows with these column names, if they have any. Positions in a
  // constraint count the columns of the first training after it was set. So if the columns now come
  // in another order, the positions are replaced by names.
  ParameterList for_training(const std::vector<std::string>& columns);

  ParameterList list;
  std::map<std::string, std::vector<std::string>> constraint_columns;  // by the parameter's name
};

}  // namespace treering
