"""The threads of `upcall run`."""
