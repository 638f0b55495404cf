"""Turn scans into model inputs."""
