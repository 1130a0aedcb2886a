# Boost's headers, for Beast and JSON. They are apart from the toolchain's environment, so that a
# new version of them rebuilds only this folder.
name: opserve-http
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libboost-headers=1.91.0
