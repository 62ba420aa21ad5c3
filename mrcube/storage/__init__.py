"""The cube on disk: region files, metadata and commits."""
