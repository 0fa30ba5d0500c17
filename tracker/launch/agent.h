#pragma once

namespace treering {

// Runs a launcher's workers on this host, as it is told on standard input, and kills them when that
// ends or falls silent. So no shell or process list sees the job's token, and however the launcher
// is lost, nothing is left behind. Returns the exit status.
int serve_launcher();

}  // namespace treering
