# The toolchain and libraries. scripts/build creates this environment.
name: opserve
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14.4.0
  - cmake=4.4.3
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  - cli11=2.7.2
  - gmock=1.17.0
  - gperftools=2.18.1
  - gtest=1.17.0
  - libabseil=20260526.0
  - libgrpc=1.83.1
  - libhiredis=1.3.0
  - libhwy=1.4.0
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - libsqlite=3.54.1=*_100 # the build without ICU
  - libzip=1.12.1
  - nlohmann_json=3.12.0
  - onednn=3.13.4=threadpool_*
  - openssl=3.6.5
  - prometheus=2.34.0
  - prometheus-cpp=1.3.0
  - spdlog=1.17.0
  - tbb-devel=2023.1.0
  - valkey-server=9.1.0
  - xxhash=0.8.3
  - zlib=1.3.2
  - python=3.12
  - pip
  - pip:
      - grpcio==1.86.1
      - ml_dtypes==0.5.4
      - numpy==2.4.6
      - protobuf==6.33.6
