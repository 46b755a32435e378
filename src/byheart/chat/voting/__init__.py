"""Best-of: several candidates answer one request, and vote."""
