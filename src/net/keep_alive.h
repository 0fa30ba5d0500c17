#pragma once

// Noticing that a connection's other host is gone.

namespace treering {

// Has the kernel break the connection after the other host has been unreachable for `seconds`.
// A process that is merely busy keeps its connections.
void keep_alive(int socket, double seconds);

// The same for a link on which much may be sent to a process that is too busy to read. The kernel
// would take that for a fault, so it watches only the idle link. Ask `is_unanswered` for the rest.
void keep_alive_while_idle(int socket, double seconds);
// Whether the other host's kernel has left what we sent without an answer for `seconds`.
bool is_unanswered(int socket, double seconds);

}  // namespace treering
