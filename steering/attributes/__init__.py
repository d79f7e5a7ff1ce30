"""Attributes: their data sets, k*, probes and prompts."""
