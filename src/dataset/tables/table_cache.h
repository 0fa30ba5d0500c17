#pragma once

// Results that were computed from a table's feature values, such as bins and margins. Only a table
// whose values cannot change has a cache. Its copies share the cache, which is freed with the last
// of them. The higher layers define what goes into it. Threads may share it.

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <typeindex>

#include "base/shared_values.h"

namespace treering {

class TableCache : public std::enable_shared_from_this<TableCache> {
 public:
  // The cache's one object of this type, which is made on first use.
  template <class T>
  T& entry() {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<void>& found = entries_[typeid(T)];
    if (!found) found = std::make_shared<T>();
    return *static_cast<T*>(found.get());
  }

 private:
  template <class T>
  friend class Attachment;

  std::mutex mutex_;
  std::map<std::type_index, std::shared_ptr<void>> entries_;
  std::set<std::shared_ptr<const void>> attached_;
};

// Keeps a value until either this object or a table's cache is destroyed. A model holds what it
// knows about a table in this way, so that neither of the two keeps the other's memory in use.
template <class T>
class Attachment {
 public:
  Attachment(TableCache& cache, std::shared_ptr<T> value)
      : cache_(cache.weak_from_this()), value_(value) {
    const std::scoped_lock lock(cache.mutex_);
    cache.attached_.insert(std::move(value));
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

  ~Attachment() {
    const std::shared_ptr<TableCache> cache = cache_.lock();
    const std::shared_ptr<T> value = get();  // so that it is freed after the lock is released
    if (!cache) return;
    const std::scoped_lock lock(cache->mutex_);
    cache->attached_.erase(value);
  }

  // Null once the table is gone.
  std::shared_ptr<T> get() const { return value_.lock(); }
  bool belongs_to(const TableCache* cache) const {
    return cache != nullptr && cache_.lock().get() == cache;
  }

 private:
  std::weak_ptr<TableCache> cache_;
  std::weak_ptr<T> value_;
};

// Whether a result that was computed from `a` also holds for `b`. Values on a GPU never change, so
// they are compared by their address and are not copied to the host.
inline bool have_same_bits(const SharedValues& a, const SharedValues& b) {
  if (a.on_device() != b.on_device() || a.size() != b.size()) return false;
  return a.on_device() != nullptr || a.empty() || a.data() == b.data() ||
         std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace treering
