"""Species codes, scientific names and species lists."""
