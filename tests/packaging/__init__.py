"""Checks that the archive, the wheel and the container image work as a user gets them."""
