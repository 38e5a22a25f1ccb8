"""A file for each earlier format, which gives that format's parts as today's."""
