"""Write, index, verify and read shards; the sample order; the noise bank."""
