"""HTTP only: routes, uploads, access and problems."""
