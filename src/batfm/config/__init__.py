"""Settings: their types, and the YAML files and overrides that fill them."""
