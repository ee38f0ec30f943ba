"""Energies over discrete labels, and solvers for them. Nothing here knows of images. See docs/solvers.md."""
