"""The sparse autoencoder: training, encoding and neuron statistics."""
