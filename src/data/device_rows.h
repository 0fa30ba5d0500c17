#pragma once

#include "data/piece.h"

namespace treering {

// Dense rows in a GPU's memory, laid out as Rows are, with NaN for missing values. They are
// complete: any stream may read them without waiting. Their piece gives their count and width.
class DeviceRows : public RowReader {
 public:
  virtual int device() const = 0;
  virtual const float* values() const = 0;

  bool sparse() const final { return false; }
  const DeviceRows* on_device() const final { return this; }
};

}  // namespace treering
