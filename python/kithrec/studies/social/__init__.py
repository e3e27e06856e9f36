"""The experiments of Nguyen and Lauw 2016."""
