# For amounts that are often 0, such as the cost of claims.
defaults:
  - poisson

power: 1.5  # from 1 (Poisson) to below 2 (gamma)
