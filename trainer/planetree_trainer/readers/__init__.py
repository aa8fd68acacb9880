"""Readers of examples from tables, arrays, and the files of FluCoMa, SP-Tools and Wekinator."""
