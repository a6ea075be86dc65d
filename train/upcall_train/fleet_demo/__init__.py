"""`upcall demo --fleet`: real buoy and shore processes, with simulated audio and modems."""
