"""One module a command. Its docstring is its help, `declare` adds its flags, and `run` imports
what it needs and may give an exit code."""
