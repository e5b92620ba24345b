"""Hyperparameter sweeps. Each fold has a study of its own, and all their trials train together."""
