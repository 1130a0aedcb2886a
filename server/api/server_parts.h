#ifndef OPSERVE_SERVER_API_SERVER_PARTS_H_
#define OPSERVE_SERVER_API_SERVER_PARTS_H_

namespace opserve {

class CallInterceptor;
class CallThreads;
class Engine;
class MemoryGovernor;
class ModelRepository;
class ModelTable;
class Platform;
class RunObserver;
class SequenceTable;
class SharedMemory;
struct AccessControl;

// The components that services and transports use. They are thread-safe, and main.cc keeps them and
// this struct alive until the last call has ended.
struct ServerParts {
  const Platform& platform;
  Engine& engine;
  ModelTable& models;
  SequenceTable& sequences;
  ModelRepository& repository;
  RunObserver& run_metrics;
  const AccessControl& access;
  CallInterceptor& interceptor;
  MemoryGovernor& memory;
  SharedMemory& shared_memory;
  CallThreads& threads;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_SERVER_PARTS_H_
