"""How the CPU scores a job."""
