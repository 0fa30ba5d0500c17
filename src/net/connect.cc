#include "net/connect.h"

#include <algorithm>
#include <list>

#include "base/interrupt.h"
#include "net/addresses.h"
#include "net/attempt.h"
#include "net/lookup.h"

namespace treering {
namespace {

using handshake::Attempt;

constexpr std::size_t kMostRoutes = 64;
constexpr double kHeadStartSeconds = 0.25;  // the delay before the next address is tried
constexpr double kRetrySeconds = 1;
constexpr double kLookSeconds = 0.005;

using Stage = Attempt::Stage;

// Tries all of a host's addresses with staggered starts. Only one attempt at a time answers its
// challenge, so the listener never accepts a connection that we then drop. Failed addresses are
// retried until all have failed, because one that drops packets may outlast one that is only late.
class Dialling : public std::enable_shared_from_this<Dialling> {
 public:
  struct Request {
    Address address;
    Token token;
    Caller caller;
    std::uint64_t callee = 0;
    std::function<void(Dialled)> on_done;
  };

  Dialling(Reactor& reactor, Request request)
      : reactor_(reactor),
        request_(std::move(request)),
        deadline_(reactor.context()),
        next_look_(reactor.context()) {
    for (const std::string& host : split_hosts(request_.address.host)) {
      if (names_.size() < kMostRoutes) names_.push_back({host, Lookup(host)});
    }
  }

  void start(double timeout) {
    timeout_ = timeout;
    deadline_.expires_after(to_duration(timeout));
    deadline_.async_wait([self = shared_from_this(), timeout](std::error_code cancelled) {
      if (!cancelled) self->finish(self->failure(fmt::format("no answer in {:.3g} s", timeout)));
    });
    look_after(0);
  }

 private:
  struct Name {
    std::string host;
    Lookup lookup;
    Clock::time_point asked = Clock::now();
    bool resolved = false;
  };

  struct Route {
    Ip ip;
    bool doubtful = false;  // true if this machine has the address too, as with a Docker bridge
    std::shared_ptr<Attempt> attempt;
    Clock::time_point started;

    bool is(Stage stage) const { return attempt && attempt->stage() == stage; }
  };

  void look_after(double seconds) {
    next_look_.expires_after(to_duration(seconds));
    next_look_.async_wait([self = shared_from_this()](std::error_code cancelled) {
      if (!cancelled) self->advance();
    });
  }

  void advance() {
    if (!request_.on_done) return;
    if (Route* const proved = first(Stage::kProved))
      return finish(std::move(proved->attempt->result()));
    const bool resolving = collect_addresses();
    const bool all_failed =
        std::ranges::all_of(routes_, [](const Route& route) { return route.is(Stage::kFailed); });
    if (all_failed && !resolving) return finish(failure(""));
    Route* const challenged = first(Stage::kChallenged);
    if (challenged != nullptr && first(Stage::kResponding) == nullptr)
      challenged->attempt->respond(request_.caller, timeout_ / 2);
    start_what_is_due();
    if (names_.size() > 1 || routes_.size() != 1) look_after(kLookSeconds);
  }

  // Returns true while some name is still being resolved.
  bool collect_addresses() {
    const std::size_t before = routes_.size();
    bool resolving = false;
    for (Name& name : names_) {
      if (name.resolved) continue;
      const bool done = name.lookup.is_done();
      resolving |= !done;
      if (!done) continue;
      for (const Ip& ip : name.lookup.result().ips) {
        name.resolved = true;
        const bool known = std::ranges::count(routes_, ip, &Route::ip) > 0;
        if (!known && routes_.size() < kMostRoutes) routes_.push_back({ip});
      }
    }
    if (routes_.size() > std::max<std::size_t>(before, 1)) put_doubtful_last();
    return resolving;
  }

  void put_doubtful_last() {
    for (Route& route : routes_) route.doubtful = is_own_ip(route.ip);
    if (std::ranges::all_of(routes_, &Route::doubtful)) {
      for (Route& route : routes_) route.doubtful = false;
    }
    routes_.sort([](const Route& a, const Route& b) { return !a.doubtful && b.doubtful; });
  }

  void start_what_is_due() {
    const Route* ahead = nullptr;
    for (Route& route : routes_) {
      const bool first_turn =
          ahead == nullptr || ahead->is(Stage::kFailed) ||
          (ahead->attempt && seconds_between(ahead->started) > kHeadStartSeconds);
      const bool another_turn = route.is(Stage::kFailed) && !route.attempt->result().wrong_token &&
                                seconds_between(route.started) > kRetrySeconds;
      ahead = &route;
      if (route.attempt ? !another_turn : !first_turn) continue;
      route.started = Clock::now();
      route.attempt =
          std::make_shared<Attempt>(reactor_, request_.token, [weak = weak_from_this()] {
            if (const auto self = weak.lock()) self->advance();
          });
      route.attempt->start({route.ip, request_.address.port}, request_.callee);
    }
    for (Name& name : names_) {
      if (name.resolved || seconds_between(name.asked) < kRetrySeconds) continue;
      if (name.lookup.is_done() && name.lookup.result().ips.empty())
        name = {name.host, Lookup(name.host)};
    }
  }

  Route* first(Stage stage) {
    const auto found = std::ranges::find_if(routes_, [&](auto& route) { return route.is(stage); });
    return found == routes_.end() ? nullptr : &*found;
  }

  Dialled failure(const std::string& if_silent) {
    Dialled result;
    const auto add = [&](const std::string& why) {
      result.error += (result.error.empty() ? "" : "; ") + why;
    };
    const bool one_as_written = names_.size() == 1 && parse_ip(names_[0].host);
    for (const Route& route : routes_) {
      const bool failed = route.is(Stage::kFailed);
      const std::string why = failed ? route.attempt->result().error : if_silent;
      add(one_as_written ? why : fmt::format("{} ({})", why, route.ip.to_string()));
      result.wrong_token |= failed && !route.doubtful && route.attempt->result().wrong_token;
    }
    for (const Name& name : names_) {
      if (!name.resolved && name.lookup.result().ips.empty()) add(name.lookup.result().error);
    }
    if (result.error.empty()) add(names_.empty() ? "that names no host" : if_silent);
    return result;
  }

  void finish(Dialled result) {
    if (!request_.on_done) return;
    const auto on_done = std::exchange(request_.on_done, nullptr);
    deadline_.cancel();
    next_look_.cancel();
    for (const Route& route : routes_) {
      if (route.attempt) route.attempt->give_up("it is not needed");
    }
    on_done(std::move(result));
  }

  Reactor& reactor_;
  Request request_;
  double timeout_ = 0;
  asio::steady_timer deadline_;  // whose handler keeps this alive
  asio::steady_timer next_look_;
  std::vector<Name> names_;
  std::list<Route> routes_;
};

}  // namespace

void dial(Reactor& reactor, const Address& address, const Token& token, Caller caller,
          double timeout, std::function<void(Dialled)> on_done, std::uint64_t callee) {
  std::make_shared<Dialling>(reactor,
                             Dialling::Request{address, token, caller, callee, std::move(on_done)})
      ->start(timeout);
}

Dialled contact(const Address& address, const Token& token, double timeout) {
  Dialled outcome;
  Reactor reactor;
  reactor.every(kInterruptSeconds, check_interrupt);
  const auto on_done = [&](Dialled dialled) {
    outcome = std::move(dialled);
    reactor.stop();
  };
  dial(reactor, address, token, {}, timeout, on_done, kAnyTracker);
  reactor.run();
  return outcome;
}

}  // namespace treering
