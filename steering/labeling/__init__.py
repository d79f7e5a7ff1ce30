"""Neuron labeling: what each neuron means, whether it steers, and the concept probe."""
