"""What a served pool was asked: recording it, finding what the pool lacks, and replaying it against an edit."""
