"""Aggregate functions: how each is built, stored and rolled up."""
