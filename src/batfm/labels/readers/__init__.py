"""A module for each kind of file that labels come in."""
