"""Files, wherever they are: names, opening and compression. Nothing here knows of records."""
