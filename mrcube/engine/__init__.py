"""The cubing kernel and the arrays it works on. It knows nothing of files or MapReduce."""
