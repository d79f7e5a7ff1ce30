"""Edits and the runner that applies them; attributes, k*, aligned bases and neuron labels."""
