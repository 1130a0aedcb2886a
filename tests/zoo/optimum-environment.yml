# Exports models as Optimum does. It needs an older transformers than tests/zoo/environment.yml has.
name: opserve-optimum
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.7.1=cpu_generic*
  - torchvision=0.23.0=cpu*
  - pip
  - pip:
      - onnx==1.22.0
      - onnxruntime==1.32.0
      - optimum-onnx==0.1.0
      - timm==1.0.22
      - transformers==4.57.6
