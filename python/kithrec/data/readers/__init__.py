"""Reading files and frames into tables, and tables into a Dataset."""
