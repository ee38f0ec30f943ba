"""Pairwise energies over discrete labels, and solvers for them. Nothing here knows of images."""
