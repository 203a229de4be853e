"""What the PyTorch and Keras layers share."""
