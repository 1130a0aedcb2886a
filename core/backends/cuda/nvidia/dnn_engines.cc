#include "core/backends/cuda/nvidia/dnn_engines.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/backends/cuda/device/gpu_stream.h"
#include "core/backends/cuda/nvidia/dnn_graph.h"

namespace opserve::cuda {
namespace {

// Limits the engines that are compiled at run time, because each takes most of a second.
constexpr int kMaxCompiledAtRunTime = 2;

class PlanKernel : public Kernel {
 public:
  PlanKernel(Descriptor plan, size_t workspace_bytes, std::optional<float> scalar)
      : plan_(std::move(plan)), workspace_bytes_(workspace_bytes), scalar_(scalar) {}

  absl::Status Run(const KernelArgs& args) const override {
    std::vector<const void*> addresses(args.inputs.begin(), args.inputs.end());
    std::vector<int64_t> ids;
    for (size_t i = 0; i < addresses.size(); ++i) ids.push_back(DnnGraph::kFirstInputId + i);
    addresses.push_back(args.outputs[0]);
    ids.push_back(DnnGraph::kOutputId);
    if (scalar_) {
      addresses.push_back(&*scalar_);
      ids.push_back(DnnGraph::kScalarId);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.SetArray(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(),
                  static_cast<const void*>(addresses.data()))
        .SetInts(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, args.scratch);
    ABSL_RETURN_IF_ERROR(pack.Finalize().status());
    const auto& stream = static_cast<const GpuStream&>(args.stream);
    ABSL_RETURN_IF_ERROR(UseGpu(stream.ordinal()));
    const std::scoped_lock lock(mutex_);
    return CheckCudnn(cudnnBackendExecute(stream.handles().cudnn.get(), plan_.get(), pack.get()),
                      "running an engine");
  }

  size_t scratch_bytes() const override { return workspace_bytes_; }

 private:
  Descriptor plan_;
  size_t workspace_bytes_;
  std::optional<float> scalar_;
  mutable std::mutex mutex_;  // Not every engine lets two threads queue one plan at once.
};

// An engine with its knobs, whose plan is built once. The mutex of its graph's planner guards it.
struct Engine {
  absl::Status Build(const DnnTarget& target) {
    if (kernel != nullptr) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(target.Use());
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.SetPart(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config).Finalize();
    ABSL_ASSIGN_OR_RETURN(
        const size_t bytes,
        plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64));
    if (bytes > target.workspace_bytes) return Unimplemented("the engine's workspace is too large");
    kernel = std::make_shared<PlanKernel>(plan, bytes, scalar);
    return absl::OkStatus();
  }

  Descriptor config;
  std::optional<float> scalar;
  std::shared_ptr<const Kernel> kernel;
};

struct EngineFilter {
  std::vector<cudnnBackendNumericalNote_t> excluded;
  bool needs_compiling = false;
};

EngineFilter FilterFor(DType dtype, MathMode math) {
  EngineFilter filter;
  if (math.deterministic) filter.excluded.push_back(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  if (dtype != DType::kFloat32) return filter;
  filter.excluded.push_back(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  // On float32, tensor cores mean TF32.
  if (!math.tf32) filter.excluded.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  return filter;
}

absl::StatusOr<std::vector<Descriptor>> QueryHeuristics(const DnnGraph& graph,
                                                        cudnnBackendHeurMode_t mode,
                                                        const DnnTarget& target) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.SetPart(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.descriptor)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (target.properties) heuristic.SetPart(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.properties);
  ABSL_ASSIGN_OR_RETURN(const size_t count,
                        heuristic.Finalize().CountParts(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  return heuristic.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                            count);
}

// Such as "engine=5,k2=1,k14=3", with the numbers that cuDNN's logs and errata give the knobs.
absl::StatusOr<std::string> SettingsOf(const Descriptor& engine, const Descriptor& config) {
  ABSL_ASSIGN_OR_RETURN(const int64_t index,
                        engine.Get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64));
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<Descriptor> choices,
      config.GetParts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                      CUDNN_KNOB_TYPE_COUNTS));
  std::map<int, int64_t> knobs;
  for (const Descriptor& choice : choices) {
    ABSL_ASSIGN_OR_RETURN(const int knob,
                          choice.Get<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE));
    ABSL_ASSIGN_OR_RETURN(knobs[knob],
                          choice.Get<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64));
  }
  std::string settings = absl::StrCat("engine=", index);
  for (const auto& [knob, value] : knobs) absl::StrAppend(&settings, ",k", knob, "=", value);
  return settings;
}

// Collects the usable engines for one graph. The caller holds the planner's mutex.
class EngineFinder {
 public:
  EngineFinder(DnnGraph graph, EngineFilter filter, size_t limit, std::shared_ptr<DnnTarget> target,
               DnnTarget::Planner& planner)
      : graph_(std::move(graph)),
        filter_(std::move(filter)),
        limit_(limit),
        target_(std::move(target)),
        planner_(planner) {}

  absl::StatusOr<std::vector<Algorithm>> Gather() && {
    absl::Status first_refusal;
    // The fallback heuristic lists slow engines that take nearly anything.
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      const absl::StatusOr<std::vector<Descriptor>> configs =
          QueryHeuristics(graph_, mode, *target_);
      first_refusal.Update(configs.status());
      for (const Descriptor& config : configs.value_or(std::vector<Descriptor>())) {
        if (!HasEnough()) first_refusal.Update(Consider(config));
      }
      if (filter_.needs_compiling ? !algorithms_.empty() : precompiled_ > 0) break;
    }
    if (algorithms_.empty() && !first_refusal.ok()) return first_refusal;
    return std::move(algorithms_);
  }

 private:
  bool HasEnough() const {
    return filter_.needs_compiling ? compiling_ == kMaxCompiledAtRunTime : precompiled_ == limit_;
  }

  // An error only says that cuDNN cannot run what it suggested.
  absl::Status Consider(const Descriptor& config) {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Descriptor> parts,
        config.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
    if (parts.empty()) return Internal("a configuration has no engine");
    ABSL_ASSIGN_OR_RETURN(const auto numerics,
                          parts[0].GetArray<cudnnBackendNumericalNote_t>(
                              CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                              CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    if (std::ranges::find_first_of(numerics, filter_.excluded) != numerics.end()) {
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const auto behaviors,
                          parts[0].GetArray<cudnnBackendBehaviorNote_t>(
                              CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                              CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
    const bool compiles =
        std::ranges::count(behaviors, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
    if (compiles ? compiling_ == kMaxCompiledAtRunTime : filter_.needs_compiling)
      return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(std::string settings, SettingsOf(parts[0], config));
    if (std::ranges::count(algorithms_, settings, &Algorithm::settings) > 0)
      return absl::OkStatus();
    return Add(config, std::move(settings), compiles);
  }

  absl::Status Add(const Descriptor& config, std::string settings, bool compiles) {
    const auto engine = std::make_shared<Engine>(Engine{config, graph_.scalar});
    if (!compiles) {
      ABSL_RETURN_IF_ERROR(engine->Build(*target_));
      ++precompiled_;
      algorithms_.push_back(
          {std::move(settings), compiles, [kernel = engine->kernel] { return kernel; }});
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(
        const size_t bytes,
        config.Get<int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64));
    if (bytes > target_->workspace_bytes) return absl::OkStatus();
    ++compiling_;
    const auto build = [engine, target = target_,
                        &planner = planner_]() -> absl::StatusOr<std::shared_ptr<const Kernel>> {
      const std::scoped_lock lock(planner.mutex);
      ABSL_RETURN_IF_ERROR(engine->Build(*target));
      return engine->kernel;
    };
    algorithms_.push_back({std::move(settings), compiles, build});
    return absl::OkStatus();
  }

  DnnGraph graph_;
  EngineFilter filter_;
  size_t limit_;
  std::shared_ptr<DnnTarget> target_;
  DnnTarget::Planner& planner_;
  std::vector<Algorithm> algorithms_;
  size_t precompiled_ = 0;
  int compiling_ = 0;
};

template <typename Spec>
absl::StatusOr<std::vector<Algorithm>> List(const Spec& spec, EngineFilter filter, size_t limit,
                                            const std::shared_ptr<DnnTarget>& target) {
  std::unique_lock<std::mutex> lock;
  DnnTarget::Planner& planner = target->Take(lock);
  ABSL_RETURN_IF_ERROR(target->Use());
  ABSL_ASSIGN_OR_RETURN(DnnGraph graph, BuildGraph(spec, planner.handle.get()));
  return EngineFinder(std::move(graph), std::move(filter), limit, target, planner).Gather();
}

}  // namespace

absl::Status DnnTarget::Use() const { return properties ? absl::OkStatus() : UseGpu(ordinal); }

DnnTarget::Planner& DnnTarget::Take(std::unique_lock<std::mutex>& lock) {
  for (Planner& planner : planners) {
    lock = std::unique_lock(planner.mutex, std::try_to_lock);
    if (lock.owns_lock()) return planner;
  }
  // The last is the least used.
  lock.lock();
  return planners.back();
}

absl::StatusOr<std::vector<Algorithm>> ListEngines(const DnnConv& conv, size_t limit,
                                                   const std::shared_ptr<DnnTarget>& target) {
  EngineFilter filter = FilterFor(conv.dtype, conv.math);
  filter.excluded.push_back(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  // These spread a NaN, and the rounding error of an outlier, beyond its windows.
  filter.excluded.push_back(CUDNN_NUMERICAL_NOTE_FFT);
  filter.excluded.push_back(CUDNN_NUMERICAL_NOTE_WINOGRAD);
  filter.needs_compiling = conv.needs_compiling;
  return List(conv, std::move(filter), limit, target);
}

absl::StatusOr<std::vector<Algorithm>> ListEngines(const DnnAttention& attention, size_t limit,
                                                   const std::shared_ptr<DnnTarget>& target) {
  return List(attention, FilterFor(attention.dtype, attention.math), limit, target);
}

}  // namespace opserve::cuda
