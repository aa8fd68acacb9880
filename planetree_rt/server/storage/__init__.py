"""The files of a show. After startup, only the disk thread accesses them."""
