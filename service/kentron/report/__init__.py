"""Pictures of a result, and the page that gathers them."""
