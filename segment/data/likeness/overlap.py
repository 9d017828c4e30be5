"""Telling which photos show the same place, as the frames of a clip do while the camera pans.

A shift leaves the magnitudes of a thumbnail's spectrum nearly alone, so they propose the pairs.
The normalised cross-correlation over all shifts then decides.
"""

from functools import partial
from itertools import chain, pairwise

import cv2
import numpy as np

from segment.data.likeness.copies import THUMBNAIL, Link
from segment.data.many_files import on_every_core

_MATCH = 0.5
"""The least correlation of frames that overlap. Unrelated photos of one kind stay under 0.4."""
_MATCH_BEFORE_BACKDROP = 0.7
"""Higher, since subtracting a backdrop leaves traces of it."""
_SIGMAS, _SURE = 6, 0.85
"""Smooth or periodic pictures correlate by chance, so theirs must be higher, up to the sure."""
_LEAST_SHARED = 0.45
_LEAST_LIKENESS = 0.2
"""Of two spectra. Below it a pair is not worth correlating."""
_PROPOSALS = 5
_BLOCK = 2048
"""Photos are compared in blocks of this many, so that time grows with their number."""
_PROBES, _JITTER = 32, 3
_CHUNK = 256

_SHIFTS = np.arange(-THUMBNAIL // 2, THUMBNAIL // 2 + 1)
_PADDED = (THUMBNAIL * 3 // 2,) * 2
_COVERED = (np.arange(THUMBNAIL) - _SHIFTS[:, None]) // THUMBNAIL == 0
"""For each shift, the rows or columns of the first thumbnail that the second covers."""
_SHARED = np.outer(*[_COVERED.mean(axis=1, dtype=np.float32)] * 2)
# Chance correlations are higher on less of the picture.
_WEIGHTS = _SHARED**0.25 * (_SHARED >= _LEAST_SHARED)
_TAPER = np.sqrt(np.outer(*[np.hanning(THUMBNAIL + 2)[1:-1]] * 2), dtype=np.float32)


def overlaps(thumbnails: np.ndarray, least: float = _MATCH) -> list[Link]:
    """Pairs of places that share about half their view or more, the best matches first.

    Each is linked to a few of the frames that it overlaps, which is enough to connect a clip.
    """
    if len(thumbnails) < 2:
        return []
    spectra = _spectra(thumbnails)
    places = np.arange(len(spectra))
    sample = spectra[:: -(-len(spectra) // _CHUNK)]
    orders = [places]
    if len(places) > _BLOCK:  # frames are near by name, or else along the spectra's main axis
        orders.append((spectra @ np.linalg.svd(sample, full_matrices=False).Vh[0]).argsort())
    proposed = [
        _nearest(spectra, block, block)
        for order in orders
        for block in np.array_split(order, -(-len(order) // _BLOCK))
    ]
    proposed.append(np.column_stack([places[:-1], places[1:]]))
    pairs = np.unique(np.sort(np.vstack(proposed)), axis=0)
    if len(places) > _CHUNK:  # among fewer, the usual spectrum may be that of one clip
        chunks = np.array_split(pairs, len(pairs) // _CHUNK + 1)
        pairs = np.vstack([c[np.vecdot(*spectra[c.T]) >= _LEAST_LIKENESS] for c in chunks])
    return _matching(thumbnails, pairs, least)


def overlapping(thumbnails: np.ndarray, others: np.ndarray) -> set[int]:
    """The places of the `thumbnails` that overlap one of the `others`."""
    both = np.vstack([thumbnails, others[:: -(-len(others) // _BLOCK)]])
    spectra, (places, among) = _spectra(both), np.split(np.arange(len(both)), [len(thumbnails)])
    blocks = np.array_split(places, -(-len(places) // _BLOCK))
    proposed = np.vstack([_nearest(spectra, block, among) for block in blocks])
    return {place for place, _ in _matching(both, proposed, _MATCH)}


def share_a_backdrop(thumbnails: np.ndarray) -> bool:
    """Whether any two match where they stand, as under a fixed camera or in a round lens."""
    order = np.random.default_rng(0).permutation(len(thumbnails))[: _PROBES + 1]
    scores = _correlations(thumbnails, np.array([*pairwise(order)]), _JITTER)
    return bool(np.mean(scores >= _MATCH) > 1 / 3)


def overlaps_before_backdrop(thumbnails: np.ndarray) -> list[Link]:
    """`overlaps` of what each shows apart from the picture that all share, at any exposure."""
    backdrop = np.median(thumbnails, axis=0).astype(np.float32)
    backdrop -= backdrop.mean()
    exposure = np.tensordot(thumbnails, backdrop) / max(1, np.square(backdrop).sum())
    subjects = thumbnails - exposure[:, None, None] * backdrop
    return [] if share_a_backdrop(subjects) else overlaps(subjects, _MATCH_BEFORE_BACKDROP)


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    """Edges at an even contrast, so that no bright frame or horizon outweighs the rest."""
    grey = thumbnails.astype(np.float32)
    edges = _blurred(grey, 0.6) - _blurred(grey, 1.2)
    energy = _blurred(edges**2, 1.5)
    # The floor keeps the noise of flat regions, and the thumbnail's rounding, from counting.
    return edges / np.sqrt(energy + 0.1 * np.median(energy, axis=(1, 2), keepdims=True) + 0.05)


def _blurred(pictures: np.ndarray, sigma: float) -> np.ndarray:
    kernel = cv2.GaussianBlur(np.eye(THUMBNAIL, dtype=np.float32), (1, 0), sigma)
    return kernel @ pictures @ kernel.T


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors, of how each spectrum differs from the usual one."""
    chunks = np.array_split(thumbnails, -(-len(thumbnails) // _CHUNK))
    spectra = np.vstack([np.sqrt(abs(np.fft.rfft2(_TAPER * _detail(c)))) for c in chunks])
    spectra = spectra.reshape(len(thumbnails), -1)
    spectra -= spectra.mean(axis=0)
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-6
    return spectra


def _nearest(spectra: np.ndarray, places: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Pairs of each of `places` with those `among` whose spectra are most like its own."""
    likeness = spectra[places] @ spectra[among].T
    count = min(_PROPOSALS + 1, len(among))
    best = among[likeness.argpartition(-count, axis=1)[:, -count:]]
    pairs = np.column_stack([places.repeat(count), best.ravel()])
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _matching(thumbnails: np.ndarray, pairs: np.ndarray, least: float) -> list[Link]:
    chunks = [pairs[start : start + _CHUNK] for start in range(0, len(pairs), _CHUNK)]
    with on_every_core() as map_chunks:
        scores = chain.from_iterable(map_chunks(partial(_correlations, thumbnails), chunks))
        scored = zip(scores, pairs.tolist(), strict=True)
        found = sorted((-score, one, other) for score, (one, other) in scored if score >= least)
    return [(one, other) for _, one, other in found]


def _correlations(thumbnails: np.ndarray, pairs: np.ndarray, reach: int = THUMBNAIL) -> np.ndarray:
    """For each pair, at the best shift of at most `reach`, and lowered where chance is high."""
    places, pairs = np.unique(pairs, return_inverse=True)
    detail = _detail(thumbnails[places])
    covered = _COVERED.astype(np.float32)
    spectra, energies = np.fft.rfft2(detail, _PADDED), covered @ detail**2 @ covered.T
    one, other = pairs.T
    products = np.fft.irfft2(spectra[one] * spectra[other].conj(), _PADDED)
    norms = np.sqrt(energies[one] * energies[other, ::-1, ::-1] + 1)
    within = abs(_SHIFTS) <= reach
    shifted = products.take(_SHIFTS, 1).take(_SHIFTS, 2)
    best = (_WEIGHTS * np.outer(within, within) * shifted / norms).max(axis=(1, 2), initial=0)
    centre = THUMBNAIL // 2
    chance = np.linalg.norm(products, axis=(1, 2)) / norms[:, centre, centre] / THUMBNAIL
    return best * _MATCH / (_SIGMAS * chance).clip(_MATCH, _SURE)
