"""`paddle-u2 serve`: a thin layer of protocols over `streaming`."""
