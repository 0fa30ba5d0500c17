#include "base/shared_values.h"

#include "base/device_values.h"

namespace treering {

std::vector<float>& SharedValues::edit() {
  if (values_.use_count() != 1) values_ = std::make_shared<std::vector<float>>(get());
  device_.reset();
  return *values_;
}

const std::vector<float>& SharedValues::from_device() const {
  static const std::vector<float> kNone;
  return device_ ? device_->on_host() : kNone;
}

std::size_t SharedValues::size_on_device() const { return device_->size(); }

}  // namespace treering
