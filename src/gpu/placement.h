#pragma once

// Which worker gets which GPUs.

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "learn/params/params.h"

namespace treering::gpu {

struct GpuInfo {
  int number = 0;  // as in cuda:N, which differs between workers that see different GPUs
  std::string uuid;
  std::string name;

  auto fields() { return std::tie(number, uuid, name); }
  bool operator==(const GpuInfo&) const = default;
};

struct GpuWish {
  std::string host;
  GpuRequest request;
  std::vector<GpuInfo> visible;              // empty for a worker that trains on the CPU
  std::optional<std::vector<GpuInfo>> held;  // from an earlier generation

  auto fields() { return std::tie(host, request, visible, held); }
};

// Refuses a wish for GPUs that the worker cannot see. With `may_repeat`, one GPU can count as many.
void check_wish(const GpuWish& wish, bool may_repeat);

// Cuts a wish down to the GPUs that the worker sees.
void settle_for_less(GpuWish& wish);

// For each worker, its GPUs. Workers keep what they hold and get what they name. The others take
// those GPUs that are used least, and whoever sees fewest chooses first.
std::vector<std::vector<GpuInfo>> place_gpus(std::span<const GpuWish> wishes);

// The first two workers that were given one GPU.
std::optional<std::pair<std::size_t, std::size_t>> find_sharers(
    std::span<const GpuWish> wishes, std::span<const std::vector<GpuInfo>> placed);

}  // namespace treering::gpu
