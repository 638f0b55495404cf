"""Pack, publish, fetch and export trained bundles."""
