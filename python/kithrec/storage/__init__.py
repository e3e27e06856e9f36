"""The model file, its migrations, and the models in pickles of earlier releases."""
