# The Python of Triton's Python backend, which fails with NumPy 2, and of KServe's client.
name: opserve-triton
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - kserve==0.21.0
      - numpy==1.26.4
