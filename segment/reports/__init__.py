"""Figures and HTML pages, made from the files that commands write."""
