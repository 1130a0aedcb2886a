#ifndef OPSERVE_CLIENT_CPP_CLIENT_H_
#define OPSERVE_CLIENT_CPP_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client_options.h"
#include "client/cpp/messages.h"

namespace opserve::client {

struct Connection;
class ModelReloader;

// Called with how much is done, of how much: bytes for a load, ops for tuning.
using ProgressCallback = std::function<void(uint64_t done, uint64_t total)>;

struct LoadOptions {
  std::string name;
  v1::RunOptions defaults;
  ProgressCallback progress;  // Starts over for each replica.
  v1::Batching batching;
  // Whether to load the model again on a server that has restarted, or has unloaded it as idle. For
  // that the client keeps the path, or a reference to the constants, until Unload.
  bool reload = true;
  // Whether inputs must have the sizes and ranks that an ONNX file declares for them.
  bool strict_shapes = true;
};

struct ReplicaHealth {
  std::string address;
  absl::Status status;  // OK if it is serving.
};

// A connection to a server or its replicas. Thread-safe, and cheap to copy.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH, or several with commas; a HOST stands for all its
  // addresses. If empty, it is OPSERVE_SERVER or 127.0.0.1:8001. The client connects at the first
  // call. If `options` are invalid, every call returns that error.
  explicit Client(std::string address = "", const ClientOptions& options = {});

  // The same connection, with a deadline on each call.
  Client WithTimeout(std::chrono::duration<double> timeout) const;

  // The same connection, with these trace headers on each call.
  Client WithTrace(Trace trace) const;

  // Runs a graph once.
  absl::StatusOr<v1::RunResponse> Run(const v1::Graph& graph, const std::vector<v1::Tensor>& feeds,
                                      const v1::RunOptions& options = {}) const;

  // Here and below, `model` is a name or a handle. With `fetch`, only those outputs are computed.
  absl::StatusOr<v1::RunResponse> Run(const std::string& model,
                                      const std::vector<v1::Tensor>& feeds,
                                      const v1::RunOptions& options = {},
                                      const std::vector<std::string>& fetch = {}) const;

  absl::StatusOr<v1::ModelInfo> Load(v1::Graph graph, const LoadOptions& options = {}) const;

  // Loads a model's file or folder on this machine. A `fetch` replaces its outputs.
  absl::StatusOr<v1::ModelInfo> LoadFiles(const std::filesystem::path& path,
                                          const std::vector<std::string>& fetch = {},
                                          const LoadOptions& options = {}) const;

  // Says what is in a model's file or folder, and whether it would load.
  absl::StatusOr<v1::InspectResponse> Inspect(const std::filesystem::path& path,
                                              const ProgressCallback& progress = nullptr) const;

  // Returns when these shapes are tuned on every replica.
  absl::StatusOr<v1::TuneResponse> Tune(const std::string& model,
                                        const std::vector<v1::Tensor>& feeds,
                                        const v1::RunOptions& options = {},
                                        const ProgressCallback& progress = nullptr) const;
  // Likewise for several samples, at least one. An error budget needs a few real ones.
  absl::StatusOr<v1::TuneResponse> TuneOnSamples(
      const std::string& model, const std::vector<std::vector<v1::Tensor>>& samples,
      const v1::RunOptions& options = {}, const ProgressCallback& progress = nullptr) const;

  absl::Status Unload(const std::string& model) const;

  // Lists the models of all replicas. A caller with the role `user` gets only the named models, and
  // the one with `handle`.
  absl::StatusOr<v1::ListModelsResponse> ListModels(const std::string& handle = "") const;

  absl::StatusOr<v1::ListOpsResponse> ListOps(const std::string& only = "") const;
  absl::StatusOr<v1::ListDevicesResponse> ListDevices() const;
  absl::StatusOr<v1::GetCacheStatsResponse> GetCacheStats() const;  // Of one replica.

  // Asks each replica whether it is serving.
  std::vector<ReplicaHealth> Health() const;

 private:
  friend class Router;
  friend ModelReloader& ReloaderOf(const Client& client) { return *client.reloader_; }

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<ModelReloader> reloader_;
  Trace trace_;
  std::optional<std::chrono::duration<double>> timeout_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_CLIENT_H_
