#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

namespace treering {

class DeviceValues;

// A vector of floats whose copies share their memory until one of them is edited.
//
// The values may be in a GPU's memory instead. They are then copied to the host once, when they are
// first read there. `size`, `empty` and `on_device` never copy them.
class SharedValues {
 public:
  SharedValues() = default;
  // NOLINTNEXTLINE(misc-explicit-constructor): it stands in for the vector
  SharedValues(std::vector<float> values)
      : values_(std::make_shared<std::vector<float>>(std::move(values))) {}
  SharedValues(std::initializer_list<float> values) : SharedValues(std::vector(values)) {}
  explicit SharedValues(std::shared_ptr<const DeviceValues> values) : device_(std::move(values)) {}

  // Null unless the values are in a GPU's memory. See base/device_values.h.
  const DeviceValues* on_device() const { return device_.get(); }

  const std::vector<float>& get() const { return values_ ? *values_ : from_device(); }

  // Moves the values to the host, if need be. The result is valid until this object is next copied.
  std::vector<float>& edit();

  void resize(std::size_t count) {
    if (count != size()) edit().resize(count);
  }

  std::size_t size() const {
    if (device_) return size_on_device();
    return values_ ? values_->size() : 0;
  }
  bool empty() const { return size() == 0; }
  const float* data() const { return get().data(); }
  const float* begin() const { return data(); }
  const float* end() const { return data() + size(); }
  const float& operator[](std::size_t index) const { return get()[index]; }

 private:
  const std::vector<float>& from_device() const;
  std::size_t size_on_device() const;

  // At most one of the two is set.
  std::shared_ptr<std::vector<float>> values_;
  std::shared_ptr<const DeviceValues> device_;
};

}  // namespace treering
