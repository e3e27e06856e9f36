"""The restricted Boltzmann machines of Nguyen and Lauw 2016."""
