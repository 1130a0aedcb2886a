# The compiler of the sanitizer builds. GCC cannot instrument code for libFuzzer.
name: opserve-sanitizers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang=22.1.0
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - llvm-tools=22.1.0 # for llvm-symbolizer
