#pragma once

#include <dmlc/io.h>

#include "rabit/internal/utils.h"

namespace rabit {

using Stream = dmlc::Stream;
using Serializable = dmlc::Serializable;

}  // namespace rabit
