"""The process of `upcall bridge`: from the log, through the outbox, to a link."""
