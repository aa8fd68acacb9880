"""Trees, models, neighbours and audio features. No sockets, devices or printing."""
