"""Penalties on a spline's control points, with their gradients for the polish."""
