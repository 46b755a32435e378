"""How far a scanned page lay askew. One degree puts a label level with the next line's amount."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

_COLUMN = 8  # pixels that are averaged into one
_STRIP = 32  # columns, too few for a line to slope into the next


def tilt_of(picture: "Image", boxes: Sequence[list[list[float]]]) -> float:
    """Clockwise, in radians: the angle along which the edges of the letters in those boxes line up best."""
    corners = np.array(boxes)
    shades = np.asarray(picture.convert("L").reduce((_COLUMN, 1)), np.float32)
    edges = np.zeros((len(shades), -(-shades.shape[1] // _STRIP) * _STRIP), np.float32)
    for box in (corners.clip(0) // (_COLUMN, 1)).astype(int):
        (left, top), (right, bottom) = box.min(axis=0), box.max(axis=0)
        steps = np.diff(shades[top:bottom, left:right], axis=0)
        edges[top : top + steps.shape[0], left : left + steps.shape[1]] = steps
    # The boxes give only a start, as the engine draws a level one around a short word that slopes.
    across, down = (corners[:, 1] - corners[:, 0]).sum(axis=0)
    near = _sharpest(edges, _STRIP, np.arctan2(down, across) + np.radians(np.linspace(-3, 3, 61)))
    # The whole width is more exact, but at some wider angle a label lines up with any line's amount.
    return _sharpest(edges, edges.shape[1], near + np.radians(np.linspace(-0.5, 0.5, 21)))


def _sharpest(edges: NDArray[np.float32], strip: int, angles: NDArray[np.float64]) -> float:
    """A column moves by a change of phase. Resampling would blur every angle but zero, and so favour it."""
    waves = np.fft.rfft(edges, axis=0).reshape(len(edges) // 2 + 1, -1, strip)
    phases = 2j * np.pi * np.outer(np.fft.rfftfreq(len(edges)), _COLUMN * np.arange(strip))[..., None]
    angles = angles[np.argsort(abs(angles - angles.mean()))]  # the middle one wins a tie
    sharpness = [np.linalg.norm(waves @ np.exp(phases * np.tan(angle))) for angle in angles]
    return float(angles[np.argmax(sharpness)])
