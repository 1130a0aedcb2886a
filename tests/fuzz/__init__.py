"""Runs the fuzzers. Their targets are the C++ files beside this one."""
