"""The process behind the Slicer panel. `protocol` has its messages, and `server` its main loop."""
