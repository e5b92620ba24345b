"""Pages that are one file, with their pictures and sound inside."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax import files
from aai_jax.features.cepstra import SAMPLE_RATE, Audio


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def flac(samples: Audio) -> bytes:
    """At a level that is easy to hear. Every browser plays it, and without delay."""
    import soundfile

    stream, peak = io.BytesIO(), max(float(np.abs(samples).max()), 1e-9)
    soundfile.write(stream, samples * (0.7 / peak), SAMPLE_RATE, format="FLAC")
    return stream.getvalue()


def write_page(path: Path, template: str, **content: Any) -> None:
    """Everything in `content` is escaped."""
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    with files.atomically(path) as partial:
        text = pages.get_template(template).render(content)
        partial.write_text(text, encoding="utf-8", errors="replace")
