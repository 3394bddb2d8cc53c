"""Finding a session, its supervisor, its clients and the protocol between them."""
