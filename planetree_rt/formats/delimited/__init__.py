"""Delimited text files, such as CSV and TSV, for trees and tables."""
