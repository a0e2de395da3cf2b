"""Local and S3 paths, atomic and versioned files, outputs that are never lost, and the cache."""
