"""Tuning, its cache, bans and pins, warm starts, and the op benchmark."""
