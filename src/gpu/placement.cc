#include "gpu/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/range.h"
#include "base/text.h"

namespace treering::gpu {
namespace {

// From the first that was named.
std::span<const GpuInfo> named_gpus(const GpuWish& wish) {
  return {std::ranges::find(wish.visible, wish.request.first.value(), &GpuInfo::number),
          wish.visible.end()};
}

// Workers that see the same GPUs and each want all of them share them out.
std::size_t count_for(std::span<const GpuWish> wishes, std::size_t rank) {
  const GpuWish& wish = wishes[rank];
  if (wish.request.count != GpuRequest::kAll) return static_cast<std::size_t>(wish.request.count);
  if (wish.request.first) return named_gpus(wish).size();
  const auto rivals = [&](std::span<const GpuWish> among) {
    return static_cast<std::size_t>(std::ranges::count_if(among, [&](const GpuWish& other) {
      return other.request.count == GpuRequest::kAll && other.host == wish.host &&
             other.visible == wish.visible;
    }));
  };
  return std::max<std::size_t>(
      1, part_of(wish.visible.size(), rivals(wishes), rivals(wishes.first(rank))).size());
}

}  // namespace

void check_wish(const GpuWish& wish, bool may_repeat) {
  if (wish.visible.empty()) return;
  const GpuRequest& request = wish.request;
  std::vector<std::string> names;
  names.reserve(wish.visible.size());
  for (const GpuInfo& gpu : wish.visible) names.push_back(fmt::format("cuda:{}", gpu.number));
  const std::string seen =
      fmt::format("{} ({})", count_of(names.size(), "usable GPU"), fmt::join(names, ", "));
  if (request.first && named_gpus(wish).empty()) {
    refuse(
        "there is no cuda:{}: a worker on {} sees {}\n  next: name one of those, or check "
        "CUDA_VISIBLE_DEVICES",
        *request.first, wish.host, seen);
  }
  if (!may_repeat && request.count > std::ssize(request.first ? named_gpus(wish) : wish.visible)) {
    refuse(
        "a worker on {} asks for {} GPUs{}, but sees {}\n  next: lower n_gpus or "
        "--gpus-per-worker, or check CUDA_VISIBLE_DEVICES",
        wish.host, request.count,
        request.first ? fmt::format(" from cuda:{} on", *request.first) : "", seen);
  }
}

void settle_for_less(GpuWish& wish) {
  wish.request.first.reset();
  wish.request.count = std::min(wish.request.count, static_cast<std::int32_t>(wish.visible.size()));
}

std::vector<std::vector<GpuInfo>> place_gpus(std::span<const GpuWish> wishes) {
  std::vector<std::vector<GpuInfo>> placed(wishes.size());
  std::map<std::pair<std::string, std::string>, int> users;  // by host and UUID
  const auto take = [&](std::size_t rank, const GpuInfo& gpu) {
    placed[rank].push_back(gpu);
    ++users[{wishes[rank].host, gpu.uuid}];
  };
  std::vector<std::size_t> undecided;
  for (std::size_t rank = 0; rank < wishes.size(); ++rank) {
    const GpuWish& wish = wishes[rank];
    if (wish.visible.empty()) continue;
    if (wish.held) {
      for (const GpuInfo& gpu : *wish.held) take(rank, gpu);
    } else if (wish.request.first) {
      const auto named = named_gpus(wish);
      for (std::size_t i = 0; i < count_for(wishes, rank); ++i) take(rank, named[i % named.size()]);
    } else {
      undecided.push_back(rank);
    }
  }
  std::ranges::stable_sort(undecided, {},
                           [&](std::size_t rank) { return wishes[rank].visible.size(); });
  for (const std::size_t rank : undecided) {
    const auto load = [&](const GpuInfo& gpu) {
      return std::pair(std::ranges::count(placed[rank], gpu), users[{wishes[rank].host, gpu.uuid}]);
    };
    for (std::size_t left = count_for(wishes, rank); left > 0; --left) {
      take(rank, *std::ranges::min_element(wishes[rank].visible, {}, load));
    }
  }
  return placed;
}

std::optional<std::pair<std::size_t, std::size_t>> find_sharers(
    std::span<const GpuWish> wishes, std::span<const std::vector<GpuInfo>> placed) {
  std::map<std::pair<std::string, std::string>, std::size_t> first_user;  // by host and UUID
  for (std::size_t rank = 0; rank < placed.size(); ++rank) {
    for (const GpuInfo& gpu : placed[rank]) {
      const std::size_t first =
          first_user.try_emplace({wishes[rank].host, gpu.uuid}, rank).first->second;
      if (first != rank) return std::pair(first, rank);
    }
  }
  return std::nullopt;
}

}  // namespace treering::gpu
