"""Do the sensors lie as they do in a mouth? If not, which one mistake explains it?

Points are complex numbers, x + iz, so that turning and scaling them is a product.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from aai_jax.checks.findings import Fault

Points = Mapping[str, complex]

# A rough adult in mm, with the occlusal plane level and the origin at the upper incisors.
MOUTH = {
    "TR": -46 - 5j,
    "TB": -30 - 4j,
    "TT": -15 - 8j,
    "UL": 10 + 4j,
    "LL": 10 - 20j,
    "JAW": -2 - 22j,
}
BEHIND = (
    ("TR", "TB"),
    ("TB", "TT"),
    ("TR", "TT"),
    *itertools.product(("TR", "TB", "TT"), ("UL", "LL")),
)
SIZES = 0.35, 2.5  # Of a mouth, against MOUTH.
LEAST_MOVEMENT_MM, MOST_MOVEMENT_MM = 0.8, 25  # Of the sensor that moves most.
LEAST_LIP_GAP_MM, FARTHEST_FROM_PLACE_MM = 5, 25
LARGEST_TURN_DEGREES = 50  # Beyond it, other axes explain the layout better.
MIRRORS = {
    "x is mirrored, so that the lips lie behind the tongue": lambda p: -p.conjugate(),
    "z is mirrored, so that the upper lip lies under the lower": lambda p: p.conjugate(),
    "x and z are both mirrored": lambda p: -p,
    "x and z are exchanged": lambda p: 1j * p.conjugate(),
    "x and z are exchanged, and both mirrored": lambda p: -1j * p.conjugate(),
    "x and z are exchanged, and x is mirrored": lambda p: -1j * p,
    "x and z are exchanged, and z is mirrored": lambda p: 1j * p,
}


def points_of(sensors: Sequence[str], means: Float[np.ndarray, "sensor 2"]) -> Points:
    """Only the usual six have a known place."""
    return {
        name: complex(*mean) for name, mean in zip(sensors, means, strict=True) if name in MOUTH
    }


def _centred(points: Points) -> tuple[np.ndarray, np.ndarray]:
    own, usual = np.array([*points.values()]), np.array([MOUTH[name] for name in points])
    return own - own.mean(), usual - usual.mean()


def _size(points: Points) -> float:
    own, usual = _centred(points)
    return float(np.linalg.norm(own) / np.linalg.norm(usual))


def tilt_degrees(points: Points) -> float | None:
    """How far the front of the mouth is turned up. Too few sensors do not tell."""
    if len(points) < 4 or not points.keys() & {"TR", "TB"} or not points.keys() & {"UL", "LL"}:
        return None
    own, usual = _centred(points)
    return float(np.angle(np.vdot(usual, own), deg=True))


def _levelled(points: Points) -> Points:
    tilt = tilt_degrees(points) or 0
    turn = np.exp(-1j * np.radians(tilt)) if abs(tilt) < LARGEST_TURN_DEGREES else 1
    return {name: point * turn for name, point in points.items()}


def _misplacement(points: Points) -> Float[np.ndarray, " sensor"]:
    """Each sensor's distance from its place, once the others are where they belong."""
    own, usual = _centred(points)
    errors = own - usual
    return np.abs(errors - complex(np.median(errors.real), np.median(errors.imag)))


def _disorder(points: Points) -> str | None:
    for back, front in BEHIND:
        if {back, front} <= points.keys() and points[back].real >= points[front].real:
            return f"{back} lies in front of {front}"
    for low in points.keys() & {"LL", "JAW"} if "UL" in points else ():
        if (points["UL"] - points[low]).imag < LEAST_LIP_GAP_MM:
            return f"UL does not lie above {low}"
    if "JAW" in points:
        if "TT" in points and points["TT"].real > points["JAW"].real + 3:
            return "TT lies in front of JAW"
        # A sensor on the chin may lie in front of the lip, but far under it.
        step = points["JAW"] - points.get("LL", points["JAW"])
        if step.imag > 12 or (step.real > 3 and step.imag > -10):
            return "JAW lies above or in front of LL"
    if (distances := _misplacement(points)).max() > FARTHEST_FROM_PLACE_MM:
        return f"{[*points][distances.argmax()]} lies {distances.max():.0f} mm from its usual place"
    return None


def _mistakes(points: Points) -> Iterator[tuple[Fault, Points]]:
    """Each with the points as they would be without it."""
    for text, mirror in MIRRORS.items():
        yield Fault("mirrored", text), {name: mirror(point) for name, point in points.items()}
    for a, b in itertools.combinations(points, 2):
        yield Fault("swapped", f"{a} and {b} are swapped"), {**points, a: points[b], b: points[a]}


def is_centred(points: Points, movement: float) -> bool:
    """Whether each sensor has had its mean removed, which leaves no layout to check."""
    return len(points) > 1 and np.abs(_centred(points)[0]).max() < movement / 2


def units_fault(points: Points, movement: float) -> Fault | None:
    """`movement` is that of the sensor that moves most."""
    if len(points) > 1 and not is_centred(points, movement):
        small, large = _size(points) < SIZES[0], _size(points) > SIZES[1] and movement > 12
        span = max(abs(a - b) for a, b in itertools.combinations(points.values(), 2))
        evidence = f"the sensors span {span:.3g} mm"
    else:
        small, large = movement < LEAST_MOVEMENT_MM, movement > MOST_MOVEMENT_MM
        evidence = f"the sensors move by {movement:.2g} mm at most"
    if not (small or large):
        return None
    cause = "centimetres or metres were taken for" if small else "a smaller unit was taken for"
    return Fault("units", f"{evidence}, so {cause} millimetres")


def layout_fault(points: Points) -> Fault | None:
    if len(points) < 2 or not (disorder := _disorder(_levelled(points))):
        return None
    fitting = [
        (np.square([_misplacement(mended), _misplacement(_levelled(mended))]).sum(), fault)
        for fault, mended in _mistakes(points)
        if not _disorder(_levelled(mended))
    ]
    return min(fitting)[1] if fitting else Fault("layout", f"{disorder}, unlike in any mouth")
