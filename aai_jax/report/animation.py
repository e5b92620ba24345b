"""Draws a scene as a film, a GIF, or a page with a scrubber."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax import files
from aai_jax.errors import InputError
from aai_jax.report import pages, scene
from aai_jax.report.scene import FAINT, FRAME_RATE, HEADER, INK, PANEL_HEIGHT, STRIP, WIDTH, Scene

OVERSAMPLING = 2  # Pillow does not smooth edges.
GIF_STEP, GIF_COLOURS = 2, 48
CURSOR = "#d55e00"


def _texts(shown: Scene) -> list[tuple[str, float, float, int]]:
    """Each with the place of its middle, and its size."""
    headings = [(name, across, HEADER + 4.0, 16) for name, across in shown.headings]
    ends = (shown.title, WIDTH / 2, 18.0, 18), (shown.caption, WIDTH / 2, shown.height - 15.0, 13)
    return [
        *ends,
        *headings,
        ("10 mm", 20 + 5 * shown.pixels_a_mm, HEADER + PANEL_HEIGHT - 20.0, 12),
    ]


def _ruler(shown: Scene) -> list[float]:
    level = HEADER + PANEL_HEIGHT - 10
    return [20, level, 20 + 10 * shown.pixels_a_mm, level + 1.5]


def _frames(shown: Scene, step: int) -> Iterator[Any]:
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    def scaled(points: Any) -> Any:
        return (OVERSAMPLING * np.ravel(points)).tolist()

    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    still = Image.new("RGB", (OVERSAMPLING * WIDTH, OVERSAMPLING * shown.height), "white")
    pen = ImageDraw.Draw(still)
    pen.polygon(scaled(shown.waveform), FAINT)
    pen.rectangle(scaled(_ruler(shown)), INK)
    for text, *place, size in _texts(shown):
        pen.text(scaled(place), text, INK, ImageFont.truetype(font, OVERSAMPLING * size), "mm")
    for frame in range(0, len(shown.valid), step):
        picture = still.copy()
        pen = ImageDraw.Draw(picture)
        for colour, points in shown.shapes:
            pen.polygon(
                scaled(points[frame]), colour if shown.valid[frame] or colour != INK else FAINT
            )
        across, top = WIDTH * frame / FRAME_RATE / shown.seconds, HEADER + PANEL_HEIGHT
        pen.rectangle(scaled([across - 1, top, across + 1, top + STRIP]), CURSOR)
        yield picture.reduce(OVERSAMPLING)


def _gif(path: Path, shown: Scene) -> None:
    from PIL import Image

    frames = _frames(shown, GIF_STEP)
    first = next(frames).quantize(GIF_COLOURS, Image.Quantize.FASTOCTREE)
    others = (frame.quantize(palette=first, dither=Image.Dither.NONE) for frame in frames)
    duration = 1000 * GIF_STEP // FRAME_RATE
    first.save(path, save_all=True, append_images=others, duration=duration, loop=0)


def _mp4(path: Path, shown: Scene) -> None:
    try:
        from imageio_ffmpeg import get_ffmpeg_exe
    except ImportError as error:
        raise InputError(
            "MP4 needs FFmpeg. Run pip install 'aai-jax[video]', or write a .html or .gif."
        ) from error
    sound = path.with_suffix(".flac")  # In the folder that `write` removes.
    sound.write_bytes(pages.flac(shown.audio))
    pictures = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{shown.height} -r {FRAME_RATE} -i -".split()
    encoding = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p", "-c:a", "aac"]
    command = [get_ffmpeg_exe(), "-v", "error", *pictures, "-i", str(sound), *encoding, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as film:
        assert film.stdin is not None
        film.stdin.writelines(frame.tobytes() for frame in _frames(shown, 1))
    if film.returncode:
        raise OSError(f"FFmpeg could not write {path.name}")


def _page(path: Path, shown: Scene) -> None:
    tenths = np.concatenate([points for _, points in shown.shapes], axis=1) * 10
    pages.write_page(
        path,
        "animation.html",
        shown=shown,
        sizes=vars(scene),
        texts=_texts(shown),
        ruler=_ruler(shown),
        sound=pages.data_address("audio/flac", pages.flac(shown.audio)),
        points=pages.data_address("", tenths.round().astype("<i2").tobytes()).partition(",")[2],
        valid="".join(map(str, shown.valid.astype(int))),
        cursor=CURSOR,
    )


# Each with its longest length in seconds. Pillow holds all of a GIF's frames at once.
WRITERS = {".mp4": (_mp4, 600), ".gif": (_gif, 60), ".html": (_page, 600)}


def check_output(path: Path, seconds: float = 0) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path} is of no known kind. End its name in {', '.join(WRITERS)}.")
    if seconds > (longest := WRITERS[path.suffix.lower()][1]):
        raise InputError(
            f"The sound lasts {seconds:.0f} s, and a {path.suffix} takes {longest} s at most. "
            "Choose a part with --start and --end."
        )


def write(path: Path, shown: Scene) -> None:
    with files.atomically(path.absolute()) as partial:
        WRITERS[path.suffix.lower()][0](partial, shown)
