"""The batch type, and convolution and norm on it."""
