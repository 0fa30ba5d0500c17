#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/text.h"
#include "base/variables.h"
#include "bindings.h"
#include "net/addresses.h"
#include "tracker/server/standalone.h"

namespace treering::python {
namespace {

class OwnTracker {
 public:
  OwnTracker(const std::string& host, std::uint16_t port, const std::string& token,
             std::uint32_t workers, bool by_host, std::optional<double> timeout) {
    TrackerOptions options{.workers = workers, .rank_by_host = by_host};
    options.timeouts.silence =
        Variables().seconds("TREERING_TIMEOUT").value_or(options.timeouts.silence);
    options.timeouts.rejoin = timeout.value_or(options.timeouts.rejoin);
    const WithoutGil while_the_name_resolves;
    tracker_.reset(new StandaloneTracker(Address{host, port}, Token(token), options,
                                         /*shows_failure=*/false));
  }

  Address address() const { return tracker_->address(); }

  std::optional<std::string> run() {
    const std::optional<Failure> failure = tracker_->run();
    return failure ? std::optional(printable(failure->message)) : std::nullopt;
  }

  void stop() {
    if (!tracker_.get_deleter().forked()) tracker_->stop();
  }

 private:
  // A forked child shares the tracker's sockets and event queue, so it must not close them.
  std::unique_ptr<StandaloneTracker, DeleteUnlessForked> tracker_;
};

}  // namespace

void bind_tracker(nb::module_& module) {
  module.attr("MAX_WORKERS") = kMaxWorkers;
  module.attr("MAX_TIMEOUT") = kMaxTimeout;
  nb::class_<OwnTracker>(module, "Tracker")
      .def(nb::init<const std::string&, std::uint16_t, const std::string&, std::uint32_t, bool,
                    std::optional<double>>(),
           "host"_a, "port"_a, "token"_a, "workers"_a, "by_host"_a, "timeout"_a.none())
      .def_prop_ro("host", [](const OwnTracker& self) { return host_to_announce(self.address()); })
      .def_prop_ro("port", [](const OwnTracker& self) { return self.address().port; })
      .def("run", &OwnTracker::run, nb::call_guard<WithoutGil>())
      .def("stop", &OwnTracker::stop);
}

}  // namespace treering::python
