#pragma once

// If the agreed port of a tracker in task 0 is taken, task 0 listens on a spare one. Every task can
// work the spare ports out, so they need no shared folder to find each other there.

#include <vector>

#include "net/connect.h"

namespace treering {

std::vector<std::uint16_t> spare_ports(std::uint16_t agreed);

// Jobs that share a token differ in their agreed port. With this token, a worker cannot join the
// wrong one of them on a spare port.
Token spare_token(const Token& token, std::uint16_t agreed);

// As `contact`, but it also tries the spare ports `at_once`, and in each second that the agreed
// one is silent. If the tracker is on one of them, it changes `address` and `token` to match.
Dialled contact_with_spares(Address& address, Token& token, double timeout, bool at_once);

}  // namespace treering
