"""The linear stage: choosing the start, searching all poses, and fitting a matrix."""
