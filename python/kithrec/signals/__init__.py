"""The signals that Blend weighs, in a file for each family. `table.py` lists them."""
