"""The routes. `create_app` lists these modules."""
