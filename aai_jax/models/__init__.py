"""Flax modules and pure losses. They know no file, device or fold."""
