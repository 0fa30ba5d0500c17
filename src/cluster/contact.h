#pragma once

#include "net/connect.h"

namespace treering {

// Connects to the tracker at `address`, which may be ours or Rabit's, and waits for the outcome.
Dialled contact(const Address& address, const Token& token, double timeout);

}  // namespace treering
