// The StreamExecutor C API: devices, memory, events and copies.
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <vector>

#include "far.h"

struct SP_Event_st {
  SP_Stream stream = nullptr;
  SP_Stream_st::Position position = 0;
};

namespace {

constexpr int kDevices = 2;
constexpr size_t kDeviceBytes = size_t{2} << 30;
constexpr size_t kAllBytes = kDevices * kDeviceBytes;
constexpr size_t kAlignment = 256;

// The first half is the device addresses, and is inaccessible. The second half backs it.
char* const addresses = [] {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char* start = static_cast<char*>(mmap(nullptr, 2 * kAllBytes, PROT_NONE, flags, -1, 0));
  mprotect(start + kAllBytes, kAllBytes, PROT_READ | PROT_WRITE);
  return start;
}();

// TensorFlow makes all of a device's streams before it uses any, and never destroys them.
struct Device {
  std::atomic<size_t> allocated = 0;
  std::vector<SP_Stream> streams;
};

Device& DeviceOf(const SP_Device* device) { return *static_cast<Device*>(device->device_handle); }

size_t Aligned(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

constexpr auto kNothing = [](auto...) {};

// These are whole regions for TensorFlow's BFC allocator, which reuses them as it does on a GPU.
void Allocate(const SP_Device* device, uint64_t size, int64_t, SP_DeviceMemoryBase* memory) {
  std::atomic<size_t>& allocated = DeviceOf(device).allocated;
  if (allocated + Aligned(size) > kDeviceBytes) return;
  memory->opaque = addresses + device->ordinal * kDeviceBytes + allocated.fetch_add(Aligned(size));
  memory->size = size;
}

void Synchronize(const SP_Device* device, TF_Status*) {
  for (SP_Stream stream : DeviceOf(device).streams) stream->Wait(stream->End());
}

void Copy(SP_Stream stream, void* to, const void* from, uint64_t size) {
  stream->Enqueue([=] { memcpy(to, from, size); });
}

bool StartCopyToHost(uint64_t size, TF_Status* status) {
  if (far_state.fail_copies_to_host) {
    TF_SetStatus(status, TF_INTERNAL, "FAR was told to fail this copy");
    return false;
  }
  ++far_state.copies_to_host;
  far_state.bytes_to_host += size;
  return true;
}

void FillMemory(SP_StreamExecutor& e) {
  e.allocate = Allocate;
  e.deallocate = kNothing;
  e.host_memory_allocate = [](auto, uint64_t n) { return aligned_alloc(kAlignment, Aligned(n)); };
  e.host_memory_deallocate = [](auto, void* memory) { free(memory); };
  e.get_allocator_stats = [](auto...) -> TF_Bool { return false; };
  e.device_memory_usage = [](auto device, int64_t* free, int64_t* total) -> TF_Bool {
    const char* megabytes = getenv("FAR_MEMORY_MB");
    *total = megabytes ? atol(megabytes) << 20 : kDeviceBytes;
    *free = *total - DeviceOf(device).allocated;
    return true;
  };
  e.memset = [](auto, SP_Stream stream, auto* to, uint8_t byte, uint64_t n, auto) {
    stream->Enqueue([=, start = Backing(to->opaque)] { memset(start, byte, n); });
  };
  e.mem_zero = [](auto, SP_Stream stream, auto* to, uint64_t n, auto) {
    stream->Enqueue([=, start = Backing(to->opaque)] { memset(start, 0, n); });
  };
  e.memset32 = [](auto, SP_Stream stream, auto* to, uint32_t word, uint64_t n, auto) {
    auto* start = static_cast<uint32_t*>(Backing(to->opaque));
    stream->Enqueue([=] { std::fill_n(start, n / sizeof word, word); });
  };
}

void FillCopies(SP_StreamExecutor& e) {
  e.memcpy_dtoh = [](auto, SP_Stream stream, void* to, auto* from, uint64_t n, TF_Status* status) {
    if (StartCopyToHost(n, status)) Copy(stream, to, Backing(from->opaque), n);
  };
  e.memcpy_htod = [](auto device, SP_Stream stream, auto* to, const void* from, uint64_t n, auto) {
    // Unlike the GPU device, PluggableDevice::MakeTensorFromProto does not wait for the kernels
    // that still use the memory which it was given.
    for (SP_Stream other : DeviceOf(device).streams) stream->Follow(other);
    Copy(stream, Backing(to->opaque), from, n);
  };
  e.memcpy_dtod = [](auto, SP_Stream stream, auto* to, auto* from, uint64_t n, auto) {
    Copy(stream, Backing(to->opaque), Backing(from->opaque), n);
  };
  e.sync_memcpy_dtoh = [](auto device, void* to, auto* from, uint64_t n, TF_Status* status) {
    Synchronize(device, status);
    if (StartCopyToHost(n, status)) memcpy(to, Backing(from->opaque), n);
  };
  e.sync_memcpy_htod = [](auto device, auto* to, const void* from, uint64_t n, TF_Status* status) {
    Synchronize(device, status);
    memcpy(Backing(to->opaque), from, n);
  };
}

void FillStreams(SP_StreamExecutor& e) {
  e.create_stream = [](auto device, SP_Stream* stream, auto) {
    *stream = DeviceOf(device).streams.emplace_back(new SP_Stream_st);
  };
  e.destroy_stream = kNothing;
  e.get_stream_status = kNothing;
  e.create_stream_dependency = [](auto, SP_Stream dependent, SP_Stream other, auto) {
    if (!far_state.ignore_dependencies) dependent->Follow(other);
  };
  e.block_host_until_done = [](auto, SP_Stream stream, auto) { stream->Wait(stream->End()); };
  e.synchronize_all_activity = Synchronize;
  e.host_callback = [](auto, SP_Stream stream, SE_StatusCallbackFn call, void* data) -> TF_Bool {
    stream->Enqueue([=] {
      TF_Status* status = TF_NewStatus();
      call(data, status);
      TF_DeleteStatus(status);
    });
    stream->Poll(stream->End());
    return true;
  };
}

void FillEvents(SP_StreamExecutor& e) {
  e.create_event = [](auto, SP_Event* event, auto) { *event = new SP_Event_st; };
  e.destroy_event = [](auto, SP_Event event) { delete event; };
  e.record_event = [](auto, SP_Stream stream, SP_Event event, auto) {
    *event = {stream, stream->End()};
  };
  e.get_event_status = [](auto, SP_Event event) {
    const bool reached = !event->stream || event->stream->Poll(event->position);
    return reached ? SE_EVENT_COMPLETE : SE_EVENT_PENDING;
  };
  e.wait_for_event = [](auto, SP_Stream stream, SP_Event event, auto) {
    if (event->stream) stream->Enqueue([at = *event] { at.stream->Wait(at.position); });
  };
  e.block_host_for_event = [](auto, SP_Event event, auto) {
    if (event->stream) event->stream->Wait(event->position);
  };
}

}  // namespace

void* Backing(const void* device_address) {
  return const_cast<char*>(static_cast<const char*>(device_address)) + kAllBytes;
}

extern "C" void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status*) {
  params->platform->name = "FARSIDE";
  params->platform->type = "FAR";
  params->platform->use_bfc_allocator = true;
  params->platform->force_memory_growth = true;
  params->destroy_platform = kNothing;
  params->destroy_platform_fns = kNothing;

  SP_PlatformFns& f = *params->platform_fns;
  f.get_device_count = [](auto, int* count, auto) { *count = kDevices; };
  f.create_device = [](auto, SE_CreateDeviceParams* made, auto) {
    made->device->ordinal = made->ordinal;
    made->device->device_handle = new Device;
  };
  f.create_stream_executor = [](auto, SE_CreateStreamExecutorParams* made, auto) {
    for (auto fill : {FillMemory, FillCopies, FillStreams, FillEvents}) {
      fill(*made->stream_executor);
    }
  };
  f.create_device_fns = kNothing;
  f.destroy_device = kNothing;
  f.destroy_device_fns = kNothing;
  f.destroy_stream_executor = kNothing;
  f.destroy_timer_fns = kNothing;
}
