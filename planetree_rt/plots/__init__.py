"""Model visualisation. The web page and the matplotlib figure share this geometry."""
