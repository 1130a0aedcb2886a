# Exports the PyTorch models. conda-forge has a build without CUDA, at a tenth of the download.
name: opserve-zoo
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_generic*
  - torchvision=0.28.0=cpu*
  - numpy=2.4.6
  - pip
  - pip:
      - onnx==1.22.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
      - transformers==5.23.0
