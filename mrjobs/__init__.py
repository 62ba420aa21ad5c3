"""The MapReduce jobs of a build, one to a file, and their runners."""
