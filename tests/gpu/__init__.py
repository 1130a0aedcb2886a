"""Checks and times the GPU backend on a machine that has only Python, CUDA and cuDNN."""
