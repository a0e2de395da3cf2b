"""What is on disk: manifests, config files, run folders and other tools' tables."""
