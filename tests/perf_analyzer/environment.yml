# The C library that perf_analyzer's wheel needs, for systems that have an older one.
name: opserve-perf-analyzer
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-64=2.39
