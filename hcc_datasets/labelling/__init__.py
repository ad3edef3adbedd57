"""Label files, the large model that writes them, and the client for its server."""
