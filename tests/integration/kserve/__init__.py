"""The KServe protocol and Triton's model repositories, through NVIDIA's own clients."""
