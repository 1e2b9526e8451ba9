"""`tupled-worker`: a supervisor that holds the claims, and child processes that run the tasks."""
