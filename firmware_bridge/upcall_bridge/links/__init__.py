"""Links to the shore. Every wait has a timeout, and a disconnected port is reopened."""
