"""How work is run: compilation, threads, processes and progress."""
