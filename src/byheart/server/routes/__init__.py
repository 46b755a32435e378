"""One module of routes for each protocol. `create_app` lists them."""
