"""A pool of replies. `pool.py` has the public class, and `pipeline.py` the four steps of a reply."""
