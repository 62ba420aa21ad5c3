"""Definitions written for the user: from a look at the data, or from Kylin's descs."""
