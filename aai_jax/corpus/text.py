"""Text files as editors and spreadsheets save them."""

import json
from pathlib import Path

from aai_jax.errors import InputError

LARGEST_BYTES = 2**31  # An hour of 16 sensors at 400 Hz is 1.5 GB of text.


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with every kind of line end as `\\n`."""
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path} is over 2 GB of text. Cut the recording into parts.")
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8 text.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
