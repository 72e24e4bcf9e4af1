"""A rig that spans machines: agents drive their own knobs, and meet a coordinator on an MQTT broker."""
