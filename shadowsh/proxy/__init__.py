"""The credential proxy, which puts real values in the place of stand-ins outside the jail."""
