#ifndef OPSERVE_CORE_BACKENDS_CUDA_LAUNCH_H_
#define OPSERVE_CORE_BACKENDS_CUDA_LAUNCH_H_

#include <cstdint>

// What a kernel knows of the stream that it runs on. Both nvcc and the host's compiler read it.

#ifdef __CUDACC__
#define OPSERVE_HOST_DEVICE __host__ __device__
#else
#define OPSERVE_HOST_DEVICE
#endif

struct CUstream_st;

namespace opserve::cuda {

// The name of an op's input, in a form that a kernel can take by value.
struct SlotName {
  char text[16];  // NOLINT(modernize-avoid-c-arrays): std::array has no device functions.
};

// An error that a kernel found in its data: an index outside [lowest, size), or an integer division
// by zero. The stream's next Synchronize reports it.
struct KernelFault {
  int claimed;
  int divided_by_zero;  // If set, the fields below are unused.
  SlotName slot;
  int64_t index;
  int64_t lowest;
  int64_t size;
};

struct Launch {
  CUstream_st* stream;  // A cudaStream_t.
  // The stream's one record, which kernels and the host can both reach. It never moves, so a
  // recorded kernel may hold it.
  KernelFault* fault;
  int multiprocessors;
};

// True for the one thread that may fill in the rest of the record. Either way the kernel then goes
// on without using the index, since an assertion would end the whole context.
OPSERVE_HOST_DEVICE inline bool ClaimFault(KernelFault* fault) {
#ifdef __CUDA_ARCH__
  return *static_cast<volatile int*>(&fault->claimed) == 0 && atomicCAS(&fault->claimed, 0, 1) == 0;
#else
  return __atomic_exchange_n(&fault->claimed, 1, __ATOMIC_RELAXED) == 0;
#endif
}

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_LAUNCH_H_
