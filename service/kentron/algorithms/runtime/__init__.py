"""How kernels are compiled and run: vector instructions, threads, progress and memory."""
