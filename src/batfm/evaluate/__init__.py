"""The `embed` and `probe` commands, and the scores behind them."""
