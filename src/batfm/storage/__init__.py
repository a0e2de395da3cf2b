"""Atomic writes, folder locks and the ledger of skipped files."""
