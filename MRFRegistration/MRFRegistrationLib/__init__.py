"""The Slicer side of MRFRegistration. It never imports numba: the engine runs in a worker process."""
