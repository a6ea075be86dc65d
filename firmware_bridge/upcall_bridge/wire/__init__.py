"""The bytes on every link, as docs/messages.md specifies them. No I/O."""
