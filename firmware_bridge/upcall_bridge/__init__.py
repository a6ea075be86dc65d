"""Messages, links to the controller and modem, and the shore decoder."""
