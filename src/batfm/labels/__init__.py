"""Labels and events: their readers, the labelled set and its cross-validation."""
