"""The network and the tokenizer that training starts from."""
