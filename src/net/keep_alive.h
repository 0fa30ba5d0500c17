#pragma once

// Detects that the host at the other end of a TCP connection is gone.

namespace treering {

// Has the kernel break the connection after the other host has been unreachable for `seconds`.
// A process that is merely busy keeps its connections.
void keep_alive(int socket, double seconds);

// The same, for a link whose receiver may be too busy to read. The kernel would count a full window
// as a fault, so it checks only while the link is idle. Use `is_unanswered` at other times.
void keep_alive_while_idle(int socket, double seconds);
// True if data that we sent has not been acknowledged for `seconds`.
bool is_unanswered(int socket, double seconds);

}  // namespace treering
