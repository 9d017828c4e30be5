"""From the pixels of each pair to class indices."""
