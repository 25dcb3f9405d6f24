"""Readers for chat logs, benchmark files and canned replies."""
