"""How large an image's pixels are: on the ground, or in the user's own unit."""

from typing import Any, NamedTuple, Self

import numpy as np

_WGS84, _GEOCENTRIC = "EPSG:4326", "EPSG:4978"
_KNOTS, _DISTORTION = 65, 0.01


class Grid(NamedTuple):
    """Where a georeferenced image lies, in rasterio's terms."""

    crs: Any
    transform: Any

    @property
    def on_earth(self) -> bool:
        return bool(self.crs and (self.crs.is_projected or self.crs.is_geographic))

    def degrees(self, points: np.ndarray) -> np.ndarray:
        """From x and y in pixels to longitude and latitude."""
        return self._in(_WGS84, points)[:, :2].round(9)

    def metres(self, height: int, width: int) -> np.ndarray:
        """A pixel's width and height, at rows spread evenly from the top to the bottom.

        A map's own metres stand where they are true to area. Degrees and Web Mercator's are not.
        """
        points = np.linspace((width / 2, 0.5), (width / 2, height - 0.5), _KNOTS)
        across, down = (
            self._in(_GEOCENTRIC, points + step) - self._in(_GEOCENTRIC, points - step)
            for step in np.eye(2) / 2
        )
        if self.crs.is_projected:
            own = np.hypot(*np.transpose(self.transform.column_vectors[:2]))
            own *= self.crs.linear_units_factor[1]
            areas = np.linalg.norm(np.cross(across, down), axis=1)
            if np.allclose(areas, own.prod(), _DISTORTION, 0):
                return own[None]
        return np.linalg.norm([across, down], axis=2).T

    def _in(self, crs: str, points: np.ndarray) -> np.ndarray:
        from rasterio.warp import transform

        x, y = self.transform @ tuple(points.T)
        return np.transpose(transform(self.crs, crs, x, y, np.zeros_like(x)))


class Ground(NamedTuple):
    sides: np.ndarray
    """Hx2: the width and height of a pixel in each row."""
    unit: str
    """`m`, `pixel`, or `own` for that of `pixel_size`."""

    @classmethod
    def of(cls, size: tuple[int, ...], grid: Grid | None, pixel_size: float | None) -> Self:
        if pixel_size or not (grid and grid.on_earth):
            sides = np.broadcast_to(float(pixel_size or 1), (size[0], 2))
            return cls(sides, "own" if pixel_size else "pixel")
        knots = grid.metres(*size).T
        rows, at = np.linspace(0, 1, size[0]), np.linspace(0, 1, knots.shape[1])
        return cls(np.transpose([np.interp(rows, at, side) for side in knots]), "m")

    def at(self, points: np.ndarray) -> np.ndarray:
        """The sides of the pixels at x and y."""
        return self.sides[points[:, 1].astype(int)]
