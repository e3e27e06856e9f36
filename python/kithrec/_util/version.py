"""The version, apart from the top module, which imports every package."""

__version__ = "0.3.0"

# Not by the package's name, under which an index may have someone else's.
UPGRADE_ADVICE = "Upgrade kithrec: update your clone of it, and run `pip install .` there."
