"""What the REST API and the dashboard share: the server, the app and its guards."""
