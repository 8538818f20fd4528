"""Finding the code that a user names as a task, and making its environment here or in a worker."""
