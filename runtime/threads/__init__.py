"""Sharing one model between threads, event loops and forked processes."""
