"""The version, apart from the top module, which imports every package."""

__version__ = "0.2.0"
