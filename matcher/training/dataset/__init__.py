"""From records to batches: the split, the tokenizer, token arrays, sampling and augmentation."""
