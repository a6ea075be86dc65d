"""The installed models and their history."""
