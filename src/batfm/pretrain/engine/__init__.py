"""CUDA graphs, ranks and their processes, and the signals that interrupt a run."""
