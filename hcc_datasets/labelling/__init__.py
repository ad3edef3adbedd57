"""Label files, the editor (the large model that labels where to cut) and the client for its server."""
