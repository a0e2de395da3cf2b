"""The embedder: recordings → vectors, in order and through the cache. It needs no torch."""
