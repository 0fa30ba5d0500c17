#pragma once

// Makes calls to an object store. Each runs on a thread of its own, so that the caller can give up
// on Ctrl-C or at the time limit, whatever the store's library is doing.

#include <functional>
#include <memory>
#include <string_view>

#include "io/arrow_store.h"
#include "io/object_url.h"

namespace treering {

struct StoreCall {
  StoreBucket& bucket;
  // Starts the time limit anew, after progress. Returns false if the caller has given up.
  std::function<bool()> renew;
};

enum class Retry : bool { kNo, kYes };

// Runs `work`, and again after each transient error if `retry` allows, until the time limit. `work`
// may outlive this call, so it must own all that it uses. A failure becomes an error that starts
// with "cannot `verb` `url`". It is an InputError unless a later try might succeed.
void call_store(std::string_view verb, const ObjectUrl& url, Retry retry,
                std::function<void(const StoreCall&)> work);

// As `call_store`, for work that has a result and may be repeated.
template <class Work>
auto ask_store(std::string_view verb, const ObjectUrl& url, const Work& work) {
  const auto result = std::make_shared<std::invoke_result_t<Work, const StoreCall&>>();
  call_store(verb, url, Retry::kYes,
             [result, work](const StoreCall& call) { *result = work(call); });
  return std::move(*result);
}

// Destroys something whose destructor calls the store, and waits for that only briefly.
void release_in_store(std::shared_ptr<void> held) noexcept;

}  // namespace treering
