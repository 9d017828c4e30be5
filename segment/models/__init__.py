"""Plain networks from images to logits, their weights and their checkpoints."""
