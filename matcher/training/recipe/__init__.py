"""The recipe that makes every shipped weight from public data. `recipes/README.md` says how to run it."""
