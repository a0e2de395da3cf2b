"""Lightning's plugins for a run, CUDA graphs, and the signals that interrupt it."""
