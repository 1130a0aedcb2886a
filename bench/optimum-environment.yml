# Exports models as Optimum does. It needs an older transformers than tests/zoo/environment.yml has.
name: opserve-optimum
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.8.0=cpu_generic*
  - pip
  - pip:
      - onnx==1.22.0
      - onnxruntime==1.32.0
      - optimum-onnx==0.1.0
      - transformers==4.57.6
