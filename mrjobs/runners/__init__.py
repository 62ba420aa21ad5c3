"""Where jobs run: in this process, on local cores, on Hadoop or on EMR."""
