"""Find calls like some examples, by template matching."""
