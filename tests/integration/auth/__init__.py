"""Tokens, roles and TLS, and what each caller may see of a model."""
