"""Scores and results.json."""
