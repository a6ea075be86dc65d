"""The shore service: ingest, the fleet page, alerts and commands."""
