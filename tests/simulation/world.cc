#include "world.h"

#include "base/error.h"

namespace treering::simulation {

bool World::step() {
  if (actions_.empty()) return false;
  auto next = actions_.extract(actions_.begin());
  now_ = std::max(now_, next.key());
  const Host* const host = next.mapped().host;
  if (host != nullptr && !host->is_alive) return true;
  next.key() = host != nullptr ? next_turn_of(*host) : now_;
  if (next.key() > now_) {
    actions_.insert(std::move(next));
    return true;
  }
  try {
    next.mapped().action();
  } catch (const Error& error) {
    if (host == nullptr || !host->on_error) throw;
    host->on_error(error);
  }
  return true;
}

Clock::time_point World::next_turn_of(const Host& host) const {
  constexpr std::chrono::milliseconds kPeriod(100);
  if (now_ < host.frozen_until) return host.frozen_until;
  const Clock::duration phase = now_.time_since_epoch() % kPeriod;
  return now_ < host.slow_until && phase > kPeriod / 5 ? now_ - phase + kPeriod : now_;
}

}  // namespace treering::simulation
