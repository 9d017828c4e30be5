"""From a mask to its objects: cleaned up, measured and outlined."""
