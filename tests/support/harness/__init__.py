"""Starts servers and compares results, for the tests and the benchmarks. It also holds the demo."""
