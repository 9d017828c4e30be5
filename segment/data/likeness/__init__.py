"""Telling from thumbnails which photos show the same."""
