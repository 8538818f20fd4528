"""Taking up a stored run again, once it is clear that its task has not changed."""
