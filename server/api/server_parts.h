#ifndef OPSERVE_SERVER_API_SERVER_PARTS_H_
#define OPSERVE_SERVER_API_SERVER_PARTS_H_

namespace opserve {

class CallThreads;
class Dispatcher;
class Engine;
class OpserveHandlers;
class MemoryGovernor;
class ModelRepository;
class ModelTable;
class Platform;
class RequestCounts;
struct ServerConfig;

// What services work on. All of it outlives them.
struct ServerParts {
  const ServerConfig& config;
  const Platform& platform;
  Engine& engine;
  ModelTable& models;
  OpserveHandlers& handlers;
  RequestCounts& requests;
  Dispatcher& dispatcher;
  ModelRepository& repository;
  MemoryGovernor& memory;
  CallThreads& threads;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_SERVER_PARTS_H_
