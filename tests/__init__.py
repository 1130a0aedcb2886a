"""The tests, and the tools that they share. README.md lists the folders."""
