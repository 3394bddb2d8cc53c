"""`shadow review`: what the person chooses, how it looks, and the screen that joins them."""
