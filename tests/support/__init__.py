"""Helpers that several folders of tests share. README.md lists them."""
