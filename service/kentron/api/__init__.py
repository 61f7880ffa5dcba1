"""The HTTP layer: routes, uploads, access control and error responses."""
