"""The web app: see, hear and vet recordings, refit the head, and export."""
