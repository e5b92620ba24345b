"""Is a corpus fit to train on? docs/checking.md explains each check."""
