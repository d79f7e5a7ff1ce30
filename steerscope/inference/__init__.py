"""Requests: their validation, their caches and the work that they combine."""
