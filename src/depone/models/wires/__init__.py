"""One module for each provider API, and the HTTP client that they share."""
