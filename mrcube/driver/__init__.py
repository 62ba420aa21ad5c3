"""The build driver: it runs the steps in order, and never reads fact rows itself."""
