"""Fine-tune an encoder into a detector of call events, and run it."""
