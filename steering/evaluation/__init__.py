"""Measurements of edits and SAEs on held-out images."""
