"""Received messages to detections, heartbeats and tallies."""
