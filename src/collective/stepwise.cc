#include <algorithm>

#include "collective/algorithms.h"
#include "collective/receiver.h"

namespace treering {
namespace {

// Without `reducing`, what comes replaces `in`.
void exchange(Mesh& mesh, std::size_t to, std::span<const std::byte> out, std::size_t from,
              std::span<std::byte> in, ReducingReceiver* reducing) {
  while (!out.empty() || !in.empty()) {
    const std::size_t sent = mesh.send_some(to, out.first(std::min(out.size(), kSegmentBytes)));
    out = out.subspan(sent);
    bool came = false;
    if (reducing != nullptr && !in.empty()) {
      came = reducing->receive(from, in.data(), in);
    } else {
      const std::size_t received = mesh.receive_some(from, in);
      in = in.subspan(received);
      came = received > 0;
    }
    if (sent > 0 || came) continue;
    mesh.wait(out.empty() ? std::nullopt : std::optional(to),
              in.empty() ? std::nullopt : std::optional(from));
  }
}

}  // namespace

void stepwise_allreduce(Mesh& mesh, const Route& route, std::span<std::byte> data,
                        const Reducer& reducer, Buffer<std::byte>& scratch) {
  const auto bytes_of = [&](Range shares) {
    const auto edge = [&](std::size_t share) {
      return part_of(data.size() / reducer.element_size, mesh.size(), share).begin *
             reducer.element_size;
    };
    return data.subspan(edge(shares.begin), edge(shares.end) - edge(shares.begin));
  };
  ReducingReceiver reducing(mesh, reducer, scratch);
  // A final share would only be handed to its owner to be handed back.
  for (const Step& step : route.steps) {
    if (!step.final)
      exchange(mesh, step.to, bytes_of(step.out), step.from, bytes_of(step.in), &reducing);
  }
  for (std::size_t i = route.steps.size(); i-- > 0;) {
    const Step& step = route.steps[i];
    if (!step.final)
      exchange(mesh, step.from, bytes_of(step.in), step.to, bytes_of(step.out), nullptr);
  }
}

}  // namespace treering
