#pragma once

#include <functional>

#include "pipeline/plan/plan.h"

namespace togguf::pipeline {

// Stands in for make_plan() where the source must be looked at to know what to ask for, as under --fit.
using Planner = std::function<Plan(const Request&, Source)>;

inline Plan plan_with(const Planner& planner, const Request& request, Source source) {
  return planner ? planner(request, std::move(source)) : make_plan(request, std::move(source));
}

}  // namespace togguf::pipeline
