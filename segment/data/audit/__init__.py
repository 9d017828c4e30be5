"""Decoding everything once, and finding what is wrong or doubtful."""
