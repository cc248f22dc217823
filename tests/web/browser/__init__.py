"""A package, so that its tests share one browser, whose event loop ends with them."""
