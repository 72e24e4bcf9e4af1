"""MQTT: a broker connection for anyone to use, and the link to devices on it."""
