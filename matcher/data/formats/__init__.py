"""One reader for each file format. `matcher.data.readers` lists them."""
