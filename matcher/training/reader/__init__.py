"""Training the conversation reader that ships in `runtime/pool/faq/reader`. `__main__.py` has the command."""
