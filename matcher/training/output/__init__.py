"""From the best weights to a published model folder."""
