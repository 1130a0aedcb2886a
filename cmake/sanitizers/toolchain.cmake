# Clang, over the C++ library, the system root and the packages of the main environment.
if(NOT DEFINED ENV{OPSERVE_LLVM})
  message(FATAL_ERROR "OPSERVE_LLVM is not set. Run this through scripts/shell --sanitizers.")
endif()
set(main $ENV{CONDA_PREFIX})
set(llvm $ENV{OPSERVE_LLVM})
set(triple x86_64-conda-linux-gnu)

set(CMAKE_C_COMPILER ${llvm}/bin/clang)
set(CMAKE_CXX_COMPILER ${llvm}/bin/clang++)
set(flags "--no-default-config --target=${triple} --gcc-toolchain=${main} \
--sysroot=${main}/${triple}/sysroot -isystem ${main}/include -idirafter ${llvm}/include -pipe")
set(CMAKE_C_FLAGS "${flags}" CACHE STRING "")
# Abseil's templates were compiled by GCC, whose names for them Clang 18 gave up.
set(CMAKE_CXX_FLAGS "${flags} -fclang-abi-compat=17" CACHE STRING "")
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS "-L${main}/lib -L${llvm}/lib -Wl,-rpath,${main}/lib:${llvm}/lib \
-Wl,--disable-new-dtags -Wl,--allow-shlib-undefined" CACHE STRING "")
endforeach()
