"""Changes to a pool. Each is made through the store's `Writer`, so it is one transaction."""
