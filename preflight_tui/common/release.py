"""The release's version. Lower layers read it here, because the package's root also leads to the API."""

__version__ = "0.4.0"
