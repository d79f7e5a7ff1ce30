"""Searches for the neuron edits that add a thing to a caption, or remove one and keep the rest."""
