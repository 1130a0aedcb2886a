"""Whole models in every format, checked against the runtimes that they come from."""
