"""CSV and xlsx files, in and out."""
