"""Finding the values of credentials, and giving each cell the use of them without the values."""
