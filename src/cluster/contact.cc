#include "cluster/contact.h"

#include "base/interrupt.h"

namespace treering {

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
