"""Fricative inversion from one training speaker: relevant atoms into a Gaussian mixture."""
