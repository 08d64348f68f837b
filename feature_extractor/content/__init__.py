"""What payloads say about logins and shells. Only counts are kept."""
