"""Pretrained transformers: loading one, and keeping it frozen beside the hybrid."""
