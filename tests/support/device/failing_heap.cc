// Loads, tunes and runs a model again and again, each time in a new process that has no memory left
// from its Nth operator new on. The argument is the step from one N to the next.

#include <malloc.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <new>

#include "core/backends/cpu/cpu_device.h"
#include "core/base/exceptions.h"
#include "core/base/heap_reserve.h"
#include "core/graph/graph_builder.h"
#include "core/ops/ops.h"
#include "core/runtime/engine.h"

namespace {

std::atomic<int64_t> countdown = 0;  // It is off while not positive.

void* volatile last_allocation = nullptr;

void LimitAddressSpace(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  setrlimit(RLIMIT_AS, &limit);
}

// Forbids the process to grow, and takes all that its heap has free.
void RunOutOfMemory() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  LimitAddressSpace(pages * sysconf(_SC_PAGE_SIZE));
  for (size_t bytes = 1 << 16; bytes > 0; bytes -= bytes > 1024 ? bytes / 2 : 8) {
    while (void* const memory = std::malloc(bytes)) last_allocation = memory;
  }
}

}  // namespace

// As the standard one, but for the countdown.
void* operator new(size_t bytes) {
  if (countdown > 0) {
    if (--countdown == 0) RunOutOfMemory();
  }
  while (true) {
    if (void* const memory = std::malloc(bytes)) return memory;
    const std::new_handler handler = std::get_new_handler();
    if (handler == nullptr) throw std::bad_alloc();
    handler();
  }
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace opserve::testing {
namespace {

constexpr int kPassed = 0;
constexpr int kFailed = 1;
constexpr int kNotReached = 2;

absl::StatusOr<Tensor> Filled(const Shape& shape, float value, HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({.shape = shape}, allocator, "a test"));
  std::fill_n(tensor.as<float>(), tensor.type().elements(), value);
  return tensor;
}

absl::StatusOr<std::shared_ptr<Model>> Load(const Platform& platform) {
  GraphBuilder builder(platform.ops());
  ABSL_ASSIGN_OR_RETURN(const Tensor weights, Filled({8, 8}, 2, platform.allocator()));
  ABSL_RETURN_IF_ERROR(builder.AddConstant("w", weights));
  ABSL_RETURN_IF_ERROR(
      builder.AddOp({"matmul_v2", {{"X", {"x"}}, {"Y", {"w"}}}, {{"Out", {"a"}}}}, 0));
  ABSL_RETURN_IF_ERROR(builder.AddOp({"relu", {{"X", {"a"}}}, {{"Out", {"y"}}}}, 1));
  ABSL_ASSIGN_OR_RETURN(Graph graph, std::move(builder).Finish({}));
  return std::make_shared<Model>(std::string(64, 'a'), std::move(graph));
}

// Loads the model if it is missing.
absl::Status Request(const Platform& platform, Engine& engine, std::shared_ptr<Model>& model) {
  if (model == nullptr) {
    ABSL_ASSIGN_OR_RETURN(model, Load(platform));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor x, Filled({3, 8}, 3, platform.allocator()));
  const RunOptions options{.backend = "CPU"};
  RunControl control;
  ABSL_ASSIGN_OR_RETURN(const RunResult result, engine.Run(*model, {{"x", x}}, options, control));
  engine.RecordShapes(*model, {{"x", x}}, options);
  const Tensor& y = result.outputs.at(0).second;
  if (std::count(y.as<float>(), y.as<float>() + 24, 48.0F) != 24) return Internal("a wrong answer");
  return absl::OkStatus();
}

absl::Status RunScenario(const Platform& platform, int64_t failing, bool& reached) {
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine,
                        Engine::Start(platform, {.tuning = TuningMode::kBlocking}));
  std::shared_ptr<Model> model;
  countdown = failing;
  absl::Status first = CatchExceptions([&] { return Request(platform, *engine, model); });
  reached = countdown.exchange(0) <= 0;
  LimitAddressSpace(RLIM_INFINITY);
  if (!first.ok() && !absl::IsResourceExhausted(first)) return first;
  ABSL_RETURN_IF_ERROR(WithContext(Request(platform, *engine, model), "the next request"));
  if (engine->cache_stats().failed_tactics > 0) return Internal("a tactic was blamed");
  if (engine->load().queued + engine->load().running > 0) return Internal("a request is left");
  return absl::OkStatus();
}

int Try(const Platform& platform, int64_t failing) {
  constexpr unsigned kTimeoutSeconds = 30;
  alarm(kTimeoutSeconds);
  bool reached = false;
  // A request runs on its caller's thread, and the main thread's stack could not grow.
  absl::Status status =
      std::async(std::launch::async, [&] { return RunScenario(platform, failing, reached); }).get();
  if (platform.allocator().used_bytes() > 0) status.Update(Internal("memory is left in use"));
  if (status.ok()) return reached ? kPassed : kNotReached;
  std::cerr << status << "\n";
  return kFailed;
}

int Sweep(int64_t step) {
  // Use one malloc arena. Those of other threads would hold spare address space.
  mallopt(M_ARENA_MAX, 1);
  KeepHeapReserve();
  Platform platform(size_t{64} << 20);
  if (!RegisterOps(platform.ops()).ok() || !RegisterCpu(platform, 1).ok()) return 1;
  int64_t passed = 0;
  int64_t failed = 0;
  for (int64_t failing = 1;; failing += step) {
    if (fork() == 0) _exit(Try(platform, failing));
    int wait_status = 0;
    wait(&wait_status);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == kNotReached) break;
    ++(wait_status == 0 ? passed : failed);
    if (wait_status != 0) std::cerr << "N = " << failing << ": wait status " << wait_status << "\n";
  }
  std::cout << passed + failed << " sessions ran out of memory, " << failed << " unsoundly\n";
  return passed > 0 && failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace opserve::testing

int main(int argc, char** argv) {
  return opserve::testing::Sweep(argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1);
}
