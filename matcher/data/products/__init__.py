"""What other products export, brought into the form of our own records."""
