"""Training the tagger of customers' details."""
