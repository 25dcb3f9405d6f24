"""Learning sentence embeddings from a teacher, and keeping them during fine-tuning."""
