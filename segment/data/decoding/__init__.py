"""From a mask file's pixels to class indices."""
