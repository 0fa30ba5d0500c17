#pragma once

namespace treering {

// Runs the agent, which starts a launcher's workers on this host, and returns its exit status.
// Requests arrive on standard input, so the job's token appears in no shell or process list. The
// agent kills its workers when that stream ends or falls silent, so none outlives the launcher.
int serve_launcher();

}  // namespace treering
