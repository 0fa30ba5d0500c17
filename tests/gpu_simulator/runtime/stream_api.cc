// The runtime's calls on streams and events.

#include <cuda_runtime_api.h>

#include "gpu_simulator/runtime/machine.h"

using namespace gpu_simulator;

namespace {

Event& find_event(Machine& machine, cudaEvent_t handle) {
  const auto found = machine.events.find(handle);
  if (found == machine.events.end()) {
    fail(cudaErrorInvalidResourceHandle, "the event does not exist");
  }
  return *found->second;
}

// Waiting for the default stream also waits for the blocking ones.
std::vector<Mark> ends(Machine& machine, cudaStream_t handle) {
  Stream& stream = machine.stream(handle);
  if (stream.kind != Stream::Kind::kDefault) return {stream.end()};
  std::vector<Mark> marks = machine.streams.ends(stream.device);
  std::erase_if(marks, [](const Mark& m) { return m.stream->kind == Stream::Kind::kNonBlocking; });
  return marks;
}

// This clock lets code that times things run, and says nothing about a real GPU. Each piece of a
// stream's work takes a microsecond, and each instruction of a thread a nanosecond.
std::uint64_t made_up_nanoseconds(const Machine& machine) {
  return 1000 * machine.streams.steps() + machine.scheduler.thread_instructions();
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();
    using enum Stream::Kind;
    *stream = reinterpret_cast<cudaStream_t>(&machine.streams.create(
        host_thread().device, flags == cudaStreamNonBlocking ? kNonBlocking : kBlocking));
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

// Its work still runs.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    Stream& found = machine.stream(stream);
    if (found.kind == Stream::Kind::kDefault || stream == cudaStreamPerThread) {
      fail(cudaErrorInvalidResourceHandle, "the default stream cannot be destroyed");
    }
    found.destroyed = true;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) { machine.wait(ends(machine, stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.query(ends(machine, stream))) throw Refusal{cudaErrorNotReady};
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call(__func__, [&](Machine& machine) {
    machine.streams.enqueue(machine.stream(stream), {}, find_event(machine, event).recorded);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();
    auto made = std::make_unique<Event>();
    made->device = host_thread().device;
    made->timed = (flags & cudaEventDisableTiming) == 0;
    *event = reinterpret_cast<cudaEvent_t>(made.get());
    machine.events[*event] = std::move(made);
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call(__func__, [&](Machine& machine) {
    machine.current_device();  // the real runtime may open it, whichever device has the event
    find_event(machine, event);
    machine.events.erase(event);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call(__func__, [&](Machine& machine) {
    Event& recorder = find_event(machine, event);
    Stream& queue = machine.stream(stream);
    if (recorder.device != queue.device) {
      fail(cudaErrorInvalidResourceHandle, "the event belongs to device {}, and the stream to {}",
           recorder.device, queue.device);
    }
    recorder.nanoseconds = std::make_shared<std::uint64_t>();
    machine.streams.enqueue(queue, [&machine, nanoseconds = recorder.nanoseconds] {
      *nanoseconds = made_up_nanoseconds(machine);
      return true;
    });
    recorder.recorded = {queue.end()};
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call(__func__, [&](Machine& machine) {
    const Event& first = find_event(machine, start);
    const Event& last = find_event(machine, end);
    if (!first.timed || !last.timed || first.recorded.empty() || last.recorded.empty() ||
        first.device != last.device) {
      fail(cudaErrorInvalidResourceHandle,
           "both events must have timing, be recorded, and belong to one device");
    }
    if (!first.recorded[0].reached() || !last.recorded[0].reached()) {
      throw Refusal{cudaErrorNotReady};
    }
    const auto elapsed = static_cast<std::int64_t>(*last.nanoseconds - *first.nanoseconds);
    *milliseconds = static_cast<float>(elapsed) / 1e6F;
  });
}

// These two copy the marks, since another thread may record again while this one sleeps.

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, [&](Machine& machine) {
    machine.wait(std::vector(find_event(machine, event).recorded));
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call(__func__, [&](Machine& machine) {
    if (!machine.query(std::vector(find_event(machine, event).recorded))) {
      throw Refusal{cudaErrorNotReady};
    }
  });
}
