#pragma once

#include "net/connect.h"

namespace treering {

// Dials whatever tracker is there, ours or Rabit's, and waits for the outcome.
Dialled contact(const Address& address, const Token& token, double timeout);

}  // namespace treering
