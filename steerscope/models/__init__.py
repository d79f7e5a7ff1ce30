"""The only code that knows a model's layout and prompts.

Importing the package does not import torch, so the map can open before the model loads.
"""
