"""Optical flow (thesis §4.3). A pixel is a millimetre, and a flow is (2, rows, columns): down, then across."""
