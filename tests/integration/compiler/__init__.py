"""Rewrites, fusion, layouts and memory planning, checked against the reference kernels."""
