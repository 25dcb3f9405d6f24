"""Opening a file or a pipe, and counting the rows that were used or skipped."""
