"""Topic inference and optimisation on the simplex."""
