"""Reading ONNX files, Paddle files and problem texts, and running whole models from them."""
