"""Penalties on a spline's control points: with gradients for the polish, and in `labelling` as terms of an energy."""
