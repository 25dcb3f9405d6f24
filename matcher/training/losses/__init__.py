"""The loss functions. `objectives` adds them up for one step."""
