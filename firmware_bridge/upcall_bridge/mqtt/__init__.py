"""MQTT for both the buoy and the shore. Only `connection` imports paho."""
