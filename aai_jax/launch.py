"""`python -m aai_jax.launch`, the same as `aai train`."""

import sys

from aai_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
