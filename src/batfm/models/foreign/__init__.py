"""Other tools' networks, which `probe` sets beside batfm's."""
