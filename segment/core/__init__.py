"""What every layer shares: labels, images, geometry, the model card, files. No torch here."""
