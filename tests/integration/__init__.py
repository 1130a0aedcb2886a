"""Tests that start the built server and call it as a user would, in one folder for each area.

scripts/test runs them. conftest.py has the fixtures. A helper that only one area uses lies in that
area's folder, and the others are in tests/support.
"""
