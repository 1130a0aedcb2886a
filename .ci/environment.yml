# Linters, apart from the build's environment because LLVM's dependencies conflict with it.
name: opserve-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-format=22.1.0
  - clang=22.1.0
  - clang-tools=22.1.0
  - clang-22=22.1.0 # for its built-in headers
