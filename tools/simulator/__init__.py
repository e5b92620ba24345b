"""Simulates a corpus of speech with EMA. Run `python -m tools.simulator --help`."""
