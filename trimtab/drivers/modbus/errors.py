"""Failures of one request, which leave the connection in use. Kept apart from what imports pymodbus."""


class Refused(Exception):
    """The unit answered, but not as hoped."""


class Silent(Refused):
    """The unit did not answer."""
