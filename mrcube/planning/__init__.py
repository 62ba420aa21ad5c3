"""What each task will do: splits, statistics and regions."""
