"""The experiments of Caccia, Caccia and Charlin 2019."""
