"""From the user's files to the flat table."""
