"""What is in an archive: a map, clusters, bias checks, indices, templates and a graph."""
