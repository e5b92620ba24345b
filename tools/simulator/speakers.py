"""Simulated speakers: one anatomy, whose tube, folds and vowel targets differ.

VocalTractLab's own anatomy scaling erases every phone shape, so the tube is scaled instead.
"""

import dataclasses
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import vocaltractlab_cython as vtl
from jaxtyping import Float

BUILD_FIELDS = ("pharynx_scale", "mouth_scale", "f0_hz", "rate")
BUILDS = {
    "f": [(.82, .9, 205, 1), (.78, .86, 230, 1.1), (.88, .92, 180, .9), (.84, .85, 215, .95)],
    "m": [(1, 1, 105, 1), (1.08, 1.05, 92, .9), (.96, 1.02, 128, 1.1), (1.02, .95, 116, 1.05)],
}  # fmt: skip
FEMALE_FOLDS = {"RT": 0.35, "RL": 1.2, "RF0": 200}
# English R, AE and AH take the place of German vowels that English lacks.
ENGLISH_SHAPES = {
    "2": ".67 -5.43 0 -3.61 .39 .61 .21 -.1 .24 -2.54 3.05 .91 1.79 -.61 -1.34 -2.14 .3 .2 .08",
    "E:": ".26 -4.25 -.05 -5.08 -.41 1.23 .9 -.1 1.36 -1.96 3.96 -1.35 2.78 -.85 -2.29 -2.39 "
          ".17 .14 .11",
    "9": ".42 -4.68 0 -4.23 -.24 .75 .5 -.1 .05 -1.95 4.85 -1.76 2.32 -.88 -2.09 -2.52 .25 .12 .11",
}  # fmt: skip
VOWEL_SHAPES = ("a", "i", "u", "I", "E", "O", "U", "@", "e", *ENGLISH_SHAPES)
TONGUE_PARAMETERS = slice(8, 14)
NARROWEST_VOWEL_CM2 = 0.25


@dataclasses.dataclass(frozen=True)
class Speaker:
    name: str
    seed: tuple[int, ...]
    pharynx_scale: float
    mouth_scale: float
    f0_hz: float
    rate: float
    jaw_gain: float
    chink_offset: float
    vowel_time_constant_s: float
    tongue_ribs: tuple[int, ...]  # TR, TB, TT


def draw_speaker(index: int, seed: int) -> Speaker:
    """Speakers alternate f1, m1, f2, m2 and so on."""
    sex, number = "fm"[index % 2], index // 2
    own_seed = (seed, 1, index)
    rng = np.random.default_rng(own_seed)
    build = BUILDS[sex][number % len(BUILDS[sex])] * rng.normal(1, [0.01, 0.01, 0.03, 0.02])
    return Speaker(
        f"{sex}{number + 1}",
        own_seed,
        **dict(zip(BUILD_FIELDS, build.tolist(), strict=True)),
        jaw_gain=rng.uniform(0.8, 1.15),
        chink_offset=rng.uniform(-0.02, 0.02),
        vowel_time_constant_s=rng.uniform(0.011, 0.015),
        tongue_ribs=tuple((np.array([18, 23, 28]) + rng.integers(-1, 2, 3)).tolist()),
    )


def _jitter_vowel(
    shape: Float[np.ndarray, " parameter"], rng: np.random.Generator
) -> Float[np.ndarray, " parameter"]:
    for _ in range(20):
        moved = shape.copy()
        moved[TONGUE_PARAMETERS] += rng.normal(0, 0.1, 6)
        if vtl.tract_state_to_tube_state(moved)["tube_area"].min() >= NARROWEST_VOWEL_CM2:
            return moved
    return shape


def _load_speaker_file(path: Path | str) -> None:
    vtl.VocalTractLabApi._close()
    vtl.VocalTractLabApi._initialize(str(path))


def activate(speaker: Speaker, scratch: Path) -> None:
    """Makes this process's synthesiser, which is global state, speak as `speaker`."""
    _load_speaker_file(vtl.speaker_path())
    rng = np.random.default_rng([*speaker.seed, 1])
    tree = ElementTree.parse(vtl.speaker_path())
    for element in tree.iterfind("vocal_tract_model/shapes/shape"):
        name = element.attrib["name"]
        if name in VOWEL_SHAPES:
            own = [parameter.attrib["value"] for parameter in element]
            shape = np.array(ENGLISH_SHAPES[name].split() if name in ENGLISH_SHAPES else own, float)
            for parameter, value in zip(element, _jitter_vowel(shape, rng), strict=True):
                parameter.set("value", f"{value:.4f}")
    if speaker.name.startswith("f"):
        for parameter in tree.iterfind(".//glottis_model[@selected='1']/static_params/param"):
            if parameter.attrib["name"] in FEMALE_FOLDS:
                parameter.set("neutral", str(FEMALE_FOLDS[parameter.attrib["name"]]))
    tree.write(scratch / "voice.speaker")
    _load_speaker_file(scratch / "voice.speaker")
