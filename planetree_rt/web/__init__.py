"""The live page, served by a separate process that polls the server and sends it OSC."""
