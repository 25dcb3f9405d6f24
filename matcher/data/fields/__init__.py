"""Parsing single values: cells, column titles, speakers, times and transcript lines."""
