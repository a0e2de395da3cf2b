"""Find feeding buzzes, score the finder, and fit it to a user's labels."""
