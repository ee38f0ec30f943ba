"""The deformable stage. `stage` has its steps in order."""
