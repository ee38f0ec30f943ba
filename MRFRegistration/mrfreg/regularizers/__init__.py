"""Penalties on a B-spline's control points: as gradients for the refinement, and in `labelling` as energy terms."""
