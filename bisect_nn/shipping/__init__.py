"""`nnbisect fix`: repair the whole model, write what to ship, and repeat the steps on a new export."""
