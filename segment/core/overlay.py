"""Masks as colours, alone or over their photo."""

import cv2
import numpy as np

from segment.core.bands import as_picture
from segment.core.labels import Labels

COLOUR_SHARE = 0.3


def colourise(indices: np.ndarray, labels: Labels) -> np.ndarray:
    """HxW uint8 class indices as an HxWx3 RGB picture."""
    return cv2.applyColorMap(indices, labels.palette()[:, None])


def overlay(image: np.ndarray, indices: np.ndarray, labels: Labels) -> np.ndarray:
    """30% class colour and 70% photo."""
    colours = colourise(indices, labels)
    return cv2.addWeighted(
        colours, COLOUR_SHARE, as_picture(image), 1 - COLOUR_SHARE, 0, dst=colours
    )
