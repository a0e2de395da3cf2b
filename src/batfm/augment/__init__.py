"""The two views of a patch that MoCo compares, and the policy behind them."""
