"""The model file, its migrations, and the pickles of earlier releases."""
