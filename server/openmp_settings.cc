#include "server/openmp_settings.h"

#include <omp.h>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

namespace opserve {
namespace {

// By default threads spin for milliseconds after a run, on the cores that gRPC and a local client
// then need. This limit is about 0.2 ms. Returns whether it changed the environment.
bool LimitSpinning() {
  return std::getenv("GOMP_SPINCOUNT") == nullptr && std::getenv("OMP_WAIT_POLICY") == nullptr &&
         setenv("GOMP_SPINCOUNT", "10000", 1) == 0;
}

// With thread binding, OpenMP pins the main thread to the first place. Every thread that it starts
// inherits that, and so would the first thread of every team. So the server restricts itself to the
// union of the places, and turns binding off. Returns whether it changed the environment.
bool UnbindThreads() {
  if (omp_get_proc_bind() == omp_proc_bind_false) return false;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cpus);
  }
  sched_setaffinity(0, sizeof(cpus), &cpus);
  bool changed = false;
  for (const char* const name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) {
    changed |= std::getenv(name) != nullptr && unsetenv(name) == 0;
  }
  return changed;
}

}  // namespace

void ApplyOpenMpSettings(char** argv) {
  const bool limited = LimitSpinning();
  const bool unbound = UnbindThreads();
  // Started through the dynamic loader, the process does not know its own program.
  if (!(limited || unbound) || getauxval(AT_BASE) == 0) return;
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (!error) execv(program.c_str(), argv);
}

}  // namespace opserve
