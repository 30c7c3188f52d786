"""From files to values, and into a Store."""
