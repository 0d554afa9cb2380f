"""Other people's skills in, pinned and scanned; your own out, as an archive."""
