"""report.html: one file, with no outside requests and nothing about any one patient."""
