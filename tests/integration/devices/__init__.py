"""The runtime on the test device, and the CUDA backend on an emulated, fake or real GPU."""
