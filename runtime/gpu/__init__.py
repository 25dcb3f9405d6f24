"""How a GPU scores a job."""
