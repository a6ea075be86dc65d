"""Raise alerts, and deliver them by e-mail and webhook."""
