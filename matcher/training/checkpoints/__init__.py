"""The checkpoint file, and the rules for resuming from it or replacing it."""
