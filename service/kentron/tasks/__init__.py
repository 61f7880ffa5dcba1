"""What workers run: one module for each task or call, with a function `run(work)`."""
